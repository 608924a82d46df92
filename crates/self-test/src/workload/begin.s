/* What comes before the loops of either architecture. */

/* Each function starts a cache line, so that two copies of a loop are equally fast. */
.macro self_test_function name
    .balign 64
    .globl skidless_self_test_\name
    .type skidless_self_test_\name, %function
skidless_self_test_\name:
    .cfi_startproc
.endm

.macro self_test_end name
    .cfi_endproc
    .size skidless_self_test_\name, . - skidless_self_test_\name
.endm

/* Nothing else is near the two words, so the first access to each is a page fault. */
.pushsection .bss.skidless_self_test, "aw", %nobits
    .balign 64
    .skip {data_distance}
.Lself_test_loaded:
    .skip {data_distance}
    .globl skidless_self_test_variable
    .type skidless_self_test_variable, %object
    .size skidless_self_test_variable, 8
skidless_self_test_variable:
.Lself_test_variable:
    .skip {data_distance}
.popsection

.pushsection .text.skidless_self_test, "ax", %progbits
    .balign 64
.Lself_test_start:
