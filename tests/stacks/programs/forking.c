// Generates two functions, and forks twice in a row. The child replaces the second function and adds
// a third in the memory that it has inherited. The grandchild runs all three and describes nothing.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
// 1: dec %rdi; jnz 1b; ret
static const unsigned char LOOP[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
// 1: subs x0, x0, #1; b.ne 1b; ret
static const uint32_t LOOP[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif

static char *code;

static void generate(int slot, const char *name) {
    char path[32], *start = code + 64 * slot;
    memcpy(start, LOOP, sizeof LOOP);
    __builtin___clear_cache(start, start + sizeof LOOP);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    fprintf(map, "%lx %zx %s\n", (unsigned long)start, sizeof LOOP, name);
    fclose(map);
    puts(path);
    fflush(stdout);
}

static void run(const char *thread, int slots) {
    prctl(PR_SET_NAME, thread);
    // Each slot lasts several periods of the timer, so none can be missed.
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
        for (int slot = 0; slot < slots; slot++) ((void (*)(long))(code + 64 * slot))(10000000);
    wait(0);
}

int main(void) {
    code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    generate(0, "jit_kept");
    generate(1, "jit_old");
    if (fork()) return run("parent", 2), 0;
    generate(1, "jit_new");
    generate(2, "jit_added");
    run(fork() ? "child" : "grandchild", 3);
}
