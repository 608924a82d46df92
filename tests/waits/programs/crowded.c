// Three threads spin on one CPU. It prints their CPU time and their elapsed time, by their own clocks.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>

static _Atomic long running, elapsed;

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

__attribute__((noinline)) static void spin(void) {
    for (volatile int i = 0; i < 2000000; i++) {}
}

static void *spinner(void *unused) {
    pthread_setname_np(pthread_self(), "spinner");
    long began = now(CLOCK_MONOTONIC);
    while (now(CLOCK_THREAD_CPUTIME_ID) < 300000000) spin();
    running += now(CLOCK_THREAD_CPUTIME_ID);
    elapsed += now(CLOCK_MONOTONIC) - began;
    return unused;
}

int main(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(threads + i, 0, spinner, 0);
    for (int i = 0; i < 3; i++) pthread_join(threads[i], 0);
    printf("running %ld\nelapsed %ld\n", running, elapsed);
}
