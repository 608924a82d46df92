// Spends its time in spin(), which it reaches in the way that its argument names.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FRAME __attribute__((noipa))
// After a call, this keeps it from becoming a jump.
#define STAY() __asm__ volatile("" ::: "memory")

static volatile long sink;

FRAME void spin(void) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (int i = 0; i < 1000; i++) {
            clock_gettime(CLOCK_MONOTONIC, &now);
            for (int j = 0; j < 30; j++) sink += j;
        }
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000000L + now.tv_nsec - start.tv_nsec < 150000000);
}

FRAME void realigned(int size) {
    _Alignas(64) volatile char aligned[64];
    volatile char variable[size];
    aligned[0] = variable[0] = 0;
    spin();
    sink += aligned[0] + variable[0];
}

FRAME void recurse(int depth) {
    if (depth) recurse(depth - 1);
    else realigned(100);
    STAY();
}

FRAME void huge_frame(void) {
    volatile char buffer[100000];
    buffer[0] = 0;
    spin();
    sink += buffer[0];
}

FRAME void handler(int signal) { spin(); STAY(); }
FRAME void interrupted(void) { raise(SIGUSR1); STAY(); }
FRAME void *thread(void *unused) { recurse(0); return 0; }

int main(int count, char **arguments) {
    const char *way = arguments[1];
    if (!strcmp(way, "calls")) recurse(2);
    if (!strcmp(way, "huge")) huge_frame();
    if (!strcmp(way, "thread")) {
        pthread_t id;
        pthread_create(&id, 0, thread, 0);
        pthread_join(id, 0);
    }
    if (!strcmp(way, "signal") || !strcmp(way, "altstack")) {
        sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, 0);
        int flags = !strcmp(way, "altstack") ? SA_ONSTACK : 0;
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, 0);
        interrupted();
    }
    return 0;
}
