/* What comes after the loops of either architecture: the offset of each `Label` from the start. */
.popsection

.macro self_test_offsets names:vararg
.irp name, \names
    .long .Lself_test_\name - .Lself_test_start
.endr
.endm

.pushsection .rodata.skidless_self_test, "a", %progbits
    .balign 4
    .globl skidless_self_test_offsets
    .type skidless_self_test_offsets, %object
    .size skidless_self_test_offsets, 4 * {labels}
skidless_self_test_offsets:
    self_test_offsets call_of_heavy, after_heavy, call_of_light, after_light
    self_test_offsets heavy, heavy_end, light, light_end
    self_test_offsets call, after_call, callee
    self_test_offsets load, store, accesses_end
    self_test_offsets top, conditional, jump, jump_target, back, branches_end
    self_test_offsets first_step, after_steps, steps_end
    self_test_offsets sleep, sleep_end
    /* This fails to assemble if the list is longer than `Label`. */
    .org skidless_self_test_offsets + 4 * {labels}
.popsection
