/* The workloads for arm64. Each takes its number of rounds in x0. */

.macro self_test_enter
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
.endm

.macro self_test_leave
    ldp x29, x30, [sp], 16
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    ret
.endm

self_test_function split
    self_test_enter
    mov x9, x0
    add x0, x9, x9, lsl 1
.Lself_test_call_of_heavy:
    bl .Lself_test_heavy
.Lself_test_after_heavy:
    mov x0, x9
.Lself_test_call_of_light:
    bl .Lself_test_light
.Lself_test_after_light:
    self_test_leave
self_test_end split

/* Each product waits for the last, so a trip takes the same time wherever the code lies. */
.macro self_test_spin name
self_test_function \name
.Lself_test_\name:
    mul x1, x1, x1
    mul x1, x1, x1
    subs x0, x0, 1
    b.ne .Lself_test_\name
    ret
.Lself_test_\name\()_end:
self_test_end \name
.endm
self_test_spin heavy
self_test_spin light

self_test_function calls
    self_test_enter
    mov x9, x0
2:  mov x0, x9
    mvn x1, x9
    mov x2, {third_argument}
.Lself_test_call:
    bl .Lself_test_callee
.Lself_test_after_call:
    subs x9, x9, 1
    b.ne 2b
    self_test_leave
self_test_end calls

/* Registers that are taken even one instruction late no longer hold the arguments. */
self_test_function callee
.Lself_test_callee:
    mov x2, 0
    mov x1, 0
    mov x0, 0
    ret
self_test_end callee

self_test_function accesses
    adrp x9, .Lself_test_loaded
    add x9, x9, :lo12:.Lself_test_loaded
    adrp x10, .Lself_test_variable
    add x10, x10, :lo12:.Lself_test_variable
.Lself_test_load:
    ldr x1, [x9]
.Lself_test_store:
    str x0, [x10]
    subs x0, x0, 1
    b.ne .Lself_test_load
.Lself_test_accesses_end:
    ret
self_test_end accesses

self_test_function branches
.Lself_test_top:
    tst x0, 3
.Lself_test_conditional:
    b.ne .Lself_test_jump
    add x1, x1, 1
.Lself_test_jump:
    b .Lself_test_jump_target
    brk 0
.Lself_test_jump_target:
    subs x0, x0, 1
.Lself_test_back:
    b.ne .Lself_test_top
.Lself_test_branches_end:
    ret
self_test_end branches

self_test_function steps
    mov x9, x0
.Lself_test_first_step:
    .set .Lself_test_step, 0
    .rept {steps}
    mov x0, .Lself_test_step
    .set .Lself_test_step, .Lself_test_step + 1
    .endr
.Lself_test_after_steps:
    subs x9, x9, 1
    b.ne .Lself_test_first_step
.Lself_test_steps_end:
    ret
self_test_end steps

/* Calls nanosleep with the time that x0 points to. */
self_test_function sleep
.Lself_test_sleep:
    mov x1, 0
    mov x8, 101
    svc 0
    ret
.Lself_test_sleep_end:
self_test_end sleep
