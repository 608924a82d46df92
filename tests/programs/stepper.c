// Usage: stepper STEPS PROGRAM [ARGUMENT...]
//
// Lets an x86-64 program run until it stops itself with SIGSTOP, and then single-steps it until it
// does so again. Prints its lines of /proc/PID/maps, an empty line, and a line for each taken
// branch: its address, its target, perf's number for its type, and the instructions since the last.
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum type { NONE, COND, UNCOND, IND, CALL, IND_CALL, RET };

static enum type taken(pid_t child, long from, long to) {
    long word = ptrace(PTRACE_PEEKTEXT, child, from, 0);
    unsigned char code[sizeof word];
    memcpy(code, &word, sizeof word);
    int at = 0;
    while (at < 6 && (code[at] >> 4 == 4 || memchr("\x2e\x3e\x66\x67\xf2\xf3", code[at], 6))) at++;
    int opcode = code[at], next = code[at + 1];
    if (opcode >> 4 == 7) return to == from + at + 2 ? NONE : COND;
    if (opcode == 0x0f && next >> 4 == 8) return to == from + at + 6 ? NONE : COND;
    if (opcode == 0xeb || opcode == 0xe9) return UNCOND;
    if (opcode == 0xe8) return CALL;
    if (opcode == 0xc3 || opcode == 0xc2) return RET;
    if (opcode == 0xff && (next >> 3 & 7) == 2) return IND_CALL;
    if (opcode == 0xff && (next >> 3 & 7) == 4) return IND;
    return NONE;
}

// The signal that stops the child next, or 0 if it ends.
static int resume(int request, pid_t child) {
    int status;
    if (ptrace(request, child, 0, 0) || waitpid(child, &status, 0) < 0) return 0;
    return WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
}

static void print_maps(pid_t child) {
    char line[4400];
    sprintf(line, "/proc/%d/maps", child);
    FILE *maps = fopen(line, "r");
    while (maps && fgets(line, sizeof line, maps))
        if (strstr(line, " r-xp ") && strchr(line, '/')) fputs(line, stdout);
    puts("");
}

static long instruction_pointer(pid_t child) {
    return ptrace(PTRACE_PEEKUSER, child, offsetof(struct user_regs_struct, rip), 0);
}

int main(int count, char **arguments) {
    if (count < 3) return 2;
    setrlimit(RLIMIT_CPU, &(struct rlimit){120, 120});
    pid_t child = fork();
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execvp(arguments[2], arguments + 2);
        _exit(127);
    }
    waitpid(child, NULL, 0);
    ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_EXITKILL);
    if (resume(PTRACE_CONT, child) != SIGSTOP) return fputs("the program never stopped\n", stderr), 1;
    print_maps(child);
    long from = instruction_pointer(child), since = 0;
    for (long left = atol(arguments[1]); left-- && resume(PTRACE_SINGLESTEP, child) == SIGTRAP;) {
        long to = instruction_pointer(child);
        enum type type = taken(child, from, to);
        since++;
        if (type) printf("%lx %lx %x %lx\n", from, to, type, since), since = 0;
        from = to;
    }
    return 0;
}
