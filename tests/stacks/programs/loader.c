// Runs a library's `spin` from a place that is not its file, in the way that the first argument names.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 65536
#define TURNS 1000000000

// It uses no data, so it runs wherever it is copied. It has its pages to itself.
__attribute__((noipa, aligned(PAGE))) void spin(long turns) { while (turns--) __asm__ volatile(""); }

__attribute__((aligned(PAGE))) int main(int count, char **arguments) {
    void (*code)(long) = spin;
    if (!strcmp(arguments[1], "moved")) {
        static char copy[PAGE];
        memcpy(copy, spin, PAGE);
        mmap(spin, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        memcpy(spin, copy, PAGE);
        mprotect(spin, PAGE, PROT_READ | PROT_EXEC);
    } else if (!strcmp(arguments[1], "memfd")) {
        int memory = memfd_create("code", 0);
        if (write(memory, spin, PAGE) != PAGE) return 1;
        code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, memory, 0);
        char path[32];
        sprintf(path, "/tmp/perf-%d.map", getpid());
        dprintf(creat(path, 0600), "%lx %x generated_spin\n", (long)code, PAGE);
        printf("%s", path);
        // A recorder must have the time to see the container.
        usleep(400000);
    } else if (!strcmp(arguments[1], "zip")) {
        // The other arguments are the file, and the offset of the function in it.
        code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(arguments[2], O_RDONLY), atol(arguments[3]));
    } else {
        code = dlsym(dlopen(arguments[2], RTLD_NOW), "spin");
        unlink(arguments[2]);
        usleep(400000);
    }
    code(TURNS);
    return 0;
}
