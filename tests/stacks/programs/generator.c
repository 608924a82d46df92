// Runs two generated functions at one address, one after the other, and describes both in a jitdump
// file. In between, it maps the memory anew.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
// 1: dec %rdi; jnz 1b; ret
static const unsigned char LOOP[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
enum { MACHINE = 62 };
#else
// 1: subs x0, x0, #1; b.ne 1b; ret
static const uint32_t LOOP[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
enum { MACHINE = 183 };
#endif

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void run(FILE *dump, void *code, const char name[8], uint64_t number, clock_t until) {
    struct {
        uint32_t kind, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t vma, start, length, number;
    } load = {0, sizeof load + 8 + sizeof LOOP, now(), getpid(), getpid(),
              (uint64_t)code, (uint64_t)code, sizeof LOOP, number};
    fwrite(&load, sizeof load, 1, dump);
    fwrite(name, strlen(name) + 1, 1, dump);
    fwrite(LOOP, sizeof LOOP, 1, dump);
    while (clock() < until) ((void (*)(long))code)(1000000);
}

int main(void) {
    char path[32];
    sprintf(path, "jit-%d.dump", getpid());
    FILE *dump = fopen(path, "w+");
    uint32_t header[10] = {0x4a695444, 1, sizeof header, MACHINE, 0, getpid()};
    fwrite(header, sizeof header, 1, dump);
    mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, LOOP, sizeof LOOP);
    __builtin___clear_cache(code, code + sizeof LOOP);
    run(dump, code, "earlier", 1, CLOCKS_PER_SEC / 5);
    mprotect(code, 4096, PROT_READ | PROT_EXEC);
    run(dump, code, "later_1", 2, CLOCKS_PER_SEC * 2 / 5);
    return fclose(dump);
}
