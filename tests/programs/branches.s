# A loop around a call. A test knows each instruction's offset.
    .globl _start
    .type _start, @function
_start:
    mov $9, %ecx    # 0
1:  call leaf       # 5
    dec %ecx        # 10
    jnz 1b          # 12
    ud2
    .size _start, . - _start

    .type leaf, @function
leaf:
    inc %rax        # 0
    ret             # 3
    .size leaf, . - leaf
    .fill 256, 1, 0xcc
