// The program in the stored recordings. It has no C library, so an archive holds only our own code.
// It works in its own code and in generated code, and then executes its argument, if it has one.

static long call(long number, long a, long b, long c, long d) {
  register long r10 __asm__("r10") = d, r8 __asm__("r8") = -1, r9 __asm__("r9") = 0;
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

volatile long counter;

void add(long amount) { counter += amount; }

void work(void) {
  for (long round = 0; round < ROUNDS; round++) add(round % 4 ? 1 : 7);
}

void start(long *stack) {
  work();
#ifdef GENERATE
  // mov $0x2000000, %ecx; 1: dec %ecx; jnz 1b; ret
  static const char loop[] = "\xb9\x00\x00\x00\x02\xff\xc9\x75\xfc\xc3";
  char *code = (char *)call(9 /* mmap */, 0x10000000, 4096, 7, 0x32);
  for (unsigned at = 0; at < sizeof loop; at++) code[at] = loop[at];
  ((void (*)(void))code)();
#endif
  if (stack[0] > 1) call(59 /* execve */, stack[2], (long)&stack[2], 0, 0);
  call(60 /* exit */, 0, 0, 0, 0);
}

__asm__(".globl _start; .type _start, @function; _start: mov %rsp, %rdi; xor %ebp, %ebp; call start; .size _start, . - _start");
