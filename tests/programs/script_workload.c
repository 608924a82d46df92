// Threads with awkward names, a fork, an exec, page faults and calls into the vDSO.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

char table[64 << 12];
volatile unsigned long sink;

__attribute__((noinline)) void spin(void) {
    struct timespec now;
    // For 10 ms of CPU time at least, however fast the CPU is.
    do {
        for (int round = 0; round < 20000; round++) {
            clock_gettime(CLOCK_MONOTONIC, &now);
            for (int step = 0; step < 200; step++) sink += step;
        }
        // Not through the vDSO, which perf cannot name if only the stacks of tracepoints pass through it.
        syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &now);
    } while (now.tv_sec == 0 && now.tv_nsec < 10000000);
}

__attribute__((noinline)) void descend(int depth) {
    if (depth > 0) descend(depth - 1); else spin();
    sink++;
}

void *named(void *name) {
    prctl(PR_SET_NAME, name);
    descend(5);
    return malloc(1 << 20);
}

int main(int count, char **arguments) {
    memset(table, 1, sizeof table);
    if (count > 1) return named(arguments[1]) == NULL;
    char *names[] = {"two words", "a:b/c [1] 2.0:", "naïve", ""};
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) pthread_create(&threads[index], NULL, named, names[index]);
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
    if (fork() == 0) {
        spin();
        execl(arguments[0], arguments[0], "after exec", NULL);
    }
    return wait(NULL) < 0;
}
