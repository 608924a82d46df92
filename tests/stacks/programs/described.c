// Calls `inner` through generated x86-64 code that keeps no frame pointer. Only the unwind tables in
// its jitdump file lead back to `outer`.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// sub $40,%rsp; call *%rdi; add $40,%rsp; ret
#define CODE {0x48, 0x83, 0xec, 40, 0xff, 0xd7, 0x48, 0x83, 0xc4, 40, 0xc3}

struct __attribute__((packed)) record { uint32_t kind, size; uint64_t time; };

static struct __attribute__((packed)) {
    struct { uint32_t magic, version, size, machine, unused, pid; uint64_t time, flags; } header;
    struct __attribute__((packed)) {
        struct record record;
        uint64_t size, index_size, mapped_size;
        struct { uint32_t size, id; uint8_t rest[16]; } cie;
        struct { uint32_t size, cie; int32_t start, length; uint8_t rest[8]; } fde;
    } tables;
    struct __attribute__((packed)) {
        struct record record;
        uint32_t pid, tid;
        uint64_t address, code_address, size, number;
        char name[16];
        uint8_t code[16];
    } load;
} dump = {
    {0x4a695444, 1, sizeof dump.header, 62},
    {{4, sizeof dump.tables, 1}, 48, 0, 0,
     // The frame address is %rsp + 8, and the return address lies just below it.
     {20, 0, {1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1}},
     // After 4 bytes it is %rsp + 48, and after 6 more it is as before.
     {20, 28, -48, 16, {0, 0x44, 0x0e, 48, 0x46, 0x0e, 8}}},
    {{0, sizeof dump.load, 1}, .size = 16, .name = "generated", .code = CODE},
};

static volatile long sink;

__attribute__((noipa)) void inner(void) { for (long i = 0; i < 300000000; i++) sink = i; }
__attribute__((noipa)) void outer(void (*code)(void (*)(void))) { code(inner); sink++; }

int main(void) {
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, dump.load.code, sizeof dump.load.code);
    dump.load.address = dump.load.code_address = (uintptr_t)code;
    char path[32];
    sprintf(path, "jit-%d.dump", getpid());
    int file = open(path, O_CREAT | O_RDWR, 0600);
    if (write(file, &dump, sizeof dump) != sizeof dump) return 1;
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    outer(code);
    return 0;
}
