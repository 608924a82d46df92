/* The workloads for x86-64. Each takes its number of rounds in rdi. None keeps a frame pointer. */

self_test_function split
    push rbx
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset rbx, 0
    mov rbx, rdi
    lea rdi, [rbx + 2 * rbx]
.Lself_test_call_of_heavy:
    call .Lself_test_heavy
.Lself_test_after_heavy:
    mov rdi, rbx
.Lself_test_call_of_light:
    call .Lself_test_light
.Lself_test_after_light:
    pop rbx
    .cfi_adjust_cfa_offset -8
    .cfi_restore rbx
    ret
self_test_end split

/* Each product waits for the last, so a trip takes the same time wherever the code lies. */
.macro self_test_spin name
self_test_function \name
.Lself_test_\name:
    imul rax, rax
    imul rax, rax
    dec rdi
    jnz .Lself_test_\name
    ret
.Lself_test_\name\()_end:
self_test_end \name
.endm
self_test_spin heavy
self_test_spin light

self_test_function calls
    mov rcx, rdi
2:  mov rdi, rcx
    mov rsi, rcx
    not rsi
    mov edx, {third_argument}
.Lself_test_call:
    call .Lself_test_callee
.Lself_test_after_call:
    dec rcx
    jnz 2b
    ret
self_test_end calls

/* Registers that are taken even one instruction late no longer hold the arguments. */
self_test_function callee
.Lself_test_callee:
    xor edx, edx
    xor esi, esi
    xor edi, edi
    ret
self_test_end callee

self_test_function accesses
.Lself_test_load:
    mov rax, [rip + .Lself_test_loaded]
.Lself_test_store:
    mov [rip + .Lself_test_variable], rdi
    dec rdi
    jnz .Lself_test_load
.Lself_test_accesses_end:
    ret
self_test_end accesses

/* Each `nop` keeps the CPU from fusing a branch with its test, which would move its address. */
self_test_function branches
.Lself_test_top:
    test dil, 3
    nop
.Lself_test_conditional:
    jnz .Lself_test_jump
    inc rax
.Lself_test_jump:
    jmp .Lself_test_jump_target
    int3
.Lself_test_jump_target:
    dec rdi
    nop
.Lself_test_back:
    jnz .Lself_test_top
.Lself_test_branches_end:
    ret
self_test_end branches

self_test_function steps
.Lself_test_first_step:
    .set .Lself_test_step, 0
    .rept {steps}
    /* This is `mov eax, step`. Intel's syntax would take the symbol for an address. */
    .byte 0xb8
    .long .Lself_test_step
    .set .Lself_test_step, .Lself_test_step + 1
    .endr
.Lself_test_after_steps:
    dec rdi
    jnz .Lself_test_first_step
.Lself_test_steps_end:
    ret
self_test_end steps

/* Calls nanosleep with the time that rdi points to. */
self_test_function sleep
.Lself_test_sleep:
    xor esi, esi
    mov eax, 35
    syscall
    ret
.Lself_test_sleep_end:
self_test_end sleep
