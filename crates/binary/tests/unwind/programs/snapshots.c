// Writes its registers and stack to "stacks" again and again while it is in work(), and then
// its mappings to "maps". On x86-64 that is after every instruction; on arm64, by a timer.
// A snapshot is 33 registers in perf's order, the size of the stack, and the stack.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define STAY() __asm__ volatile("" ::: "memory")

static volatile long sink, taken, watching;
static int output;
static char *stack_top;

// Neither has call frame information. The first calls its argument, and is run from a copy.
__attribute__((visibility("hidden"))) void generated(void (*)(void)), generated_end(void), trampoline(void);

#ifdef __x86_64__
__asm__(".text\n"
        "generated: push %rbp; mov %rsp, %rbp; sub $32, %rsp; call *%rdi; leave; ret\n"
        "generated_end: nop\n"
        "trampoline: mov $15, %rax; syscall; nop");
#define WANTED 1
#define AGAIN()
#define WATCH() step(0x100); watching = 1
#define UNWATCH() watching = 0; step(0)
FRAME static void step(long flag) {
    __builtin_ia32_writeeflags_u64((__builtin_ia32_readeflags_u64() & ~0x100) | flag);
}
static char *copy_registers(uint64_t *out, mcontext_t *context) {
    static const int order[] = {REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI,
                                REG_RDI, REG_RBP, REG_RSP, REG_RIP};
    for (int i = 0; i < 9; i++) out[i] = context->gregs[order[i]];
    for (int i = 0; i < 8; i++) out[16 + i] = context->gregs[REG_R8 + i];
    return (char *)out[7];
}
#else
__asm__(".text\n"
        "generated: sub sp, sp, 48; stp x29, x30, [sp]; mov x29, sp; blr x0\n"
        "ldp x29, x30, [sp]; add sp, sp, 48; ret\n"
        "generated_end: nop\n"
        "trampoline: mov x8, 139; svc 0; nop");
#define WANTED 500
#define WATCH() watching = 1; AGAIN()
// One signal at a time, so that the program gets on however slow its handler is.
#define AGAIN() setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 200}}, 0)
#define UNWATCH() watching = 0
static char *copy_registers(uint64_t *out, mcontext_t *context) {
    memcpy(out, context->regs, 33 * 8);
    return (char *)context->sp;
}
#endif

static void snapshot(int signal, siginfo_t *information, void *context) {
    if (!watching) return;
    uint64_t words[34] = {0};
    char *stack = copy_registers(words, &((ucontext_t *)context)->uc_mcontext);
    words[33] = stack_top - stack;
    if (write(output, words, sizeof words) < 0 || write(output, stack, words[33]) < 0) _exit(1);
    taken++;
    AGAIN();
}

FRAME void leaf(void) {
    for (int i = 0; i < (WANTED > 1 ? 300 : 3); i++) sink += i;
}

FRAME int compare(const void *left, const void *right) {
    leaf();
    return strcmp(left, right);
}

FRAME void realigned(int size) {
    _Alignas(64) volatile char aligned[64];
    volatile char variable[size];
    aligned[0] = variable[0] = 0;
    char words[][2] = {"c", "a", "d", "b"};
    qsort(words, 4, 2, compare);
    sink += aligned[0] + variable[0];
}

FRAME void work(void) {
    long before = taken;
    WATCH();
    do realigned(40);
    while (taken < before + WANTED);
    UNWATCH();
}

FRAME void handler(int signal) { work(); STAY(); }
FRAME void interrupted(void) { raise(SIGUSR1); STAY(); }

FRAME void through_generated_code(void) {
    size_t size = (char *)generated_end - (char *)generated;
    char *copy = mmap(0, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
    memcpy(copy, generated, size);
    __builtin___clear_cache(copy, copy + size);
    ((void (*)(void (*)(void)))copy)(work);
    STAY();
}

int main(int count, char **arguments) {
    stack_top = (char *)arguments;
    output = open("stacks", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    struct sigaction action = {.sa_sigaction = snapshot, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGTRAP, &action, 0);
    sigaction(SIGALRM, &action, 0);
    // Better to fail than to wait for ever for a signal.
    setrlimit(RLIMIT_CPU, &(struct rlimit){20, 20});

    if (!strcmp(arguments[1], "calls")) work();
    if (!strcmp(arguments[1], "generated")) through_generated_code();
    if (!strcmp(arguments[1], "signal")) {
        const long has_restorer = 0x04000000;
        long raw_action[] = {(long)handler, has_restorer, (long)trampoline, 0};
        syscall(SYS_rt_sigaction, SIGUSR1, raw_action, 0, 8);
        interrupted();
    }

    static char text[1 << 16];
    int from = open("/proc/self/maps", O_RDONLY), to = creat("maps", 0600);
    for (ssize_t size; (size = read(from, text, sizeof text)) > 0;)
        if (write(to, text, size) < 0) return 1;
    return 0;
}
