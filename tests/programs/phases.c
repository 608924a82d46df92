// Answers each line such as "early 600" by causing that many page faults in that function.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static long page;

void early(volatile char *memory, long count) {
    for (long i = 0; i < count; i++) memory[i * page] = 1;
}

void late(volatile char *memory, long count) {
    for (long i = 0; i < count; i++) memory[i * page] = 2;
}

int main(void) {
    char name[16];
    long count;
    page = sysconf(_SC_PAGESIZE);
    printf("%d\n", getpid());
    while (fflush(stdout) == 0 && scanf("%15s %ld", name, &count) == 2) {
        char *memory = mmap(NULL, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(memory, count * page, MADV_NOHUGEPAGE);
        (strcmp(name, "early") == 0 ? early : late)(memory, count);
        munmap(memory, count * page);
        puts("done");
    }
    return 0;
}
