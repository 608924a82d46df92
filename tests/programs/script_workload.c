// Threads with awkward names, a fork, an exec, page faults and calls into the vDSO.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

char table[64 << 12];
volatile unsigned long sink;

__attribute__((noinline)) void spin(void) {
    struct timespec now;
    for (int round = 0; round < 20000; round++) {
        clock_gettime(CLOCK_MONOTONIC, &now);
        for (int step = 0; step < 200; step++) sink += step;
    }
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
