// Workloads whose profiles are known. The loops are in assembly, so that their instructions can be counted.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define OPAQUE __attribute__((noipa))

// Keeps a call from becoming a jump.
#define RETURN_HERE() __asm__ volatile("")

// Four instructions a turn, of which only the division and the branch can stall.
OPAQUE void divide(long turns) {
    long value = 1;
    __asm__ volatile("1: orr %1, %1, 1 << 62; udiv %1, %1, %2; subs %0, %0, 1; b.ne 1b" // the loop
                     : "+r"(turns), "+r"(value)
                     : "r"(3L)
                     : "cc");
}

// Two instructions a turn.
OPAQUE void count_down(long turns) {
    __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(turns) : : "cc");
}

OPAQUE void heavy(long instructions) {
    divide(instructions / 4);
    RETURN_HERE();
}

OPAQUE void light(long instructions) {
    count_down(instructions / 2);
    RETURN_HERE();
}

// Three quarters of the instructions are below `heavy`.
OPAQUE void split(long millions) {
    for (long round = 0; round < millions / 4; round++) {
        heavy(3000000);
        light(1000000);
    }
}

volatile long total;

OPAQUE void work(long len) { total += len; }

OPAQUE void small(void) {
    work(16);
    RETURN_HERE();
}

OPAQUE void large(long len) {
    work(len);
    RETURN_HERE();
}

// `work` gets 16 from `small` 600 times, and from `large` 256 on 300 calls and 4096 on 100.
OPAQUE void calls(void) {
    for (int call = 0; call < 1000; call++)
        call % 10 < 6 ? small() : large(call % 10 < 9 ? 256 : 4096);
}

// The C library picks its `memchr` at run time.
OPAQUE void search(void) {
    static char text[1000];
    for (int call = 0; call < 100; call++) {
        volatile size_t size = 777;
        total += memchr(text, 1, size) != NULL;
    }
}

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

OPAQUE void nap(long milliseconds) {
    nanosleep(&(struct timespec){.tv_nsec = milliseconds * 1000000}, NULL);
    RETURN_HERE();
}

pthread_barrier_t started;

OPAQUE void *queue(void *unused) {
    pthread_barrier_wait(&started);
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    return unused;
}

// One thread sleeps for 0.4 s with a lock, and another waits for it.
OPAQUE void waits(void) {
    pthread_t thread;
    pthread_mutex_lock(&lock);
    pthread_barrier_init(&started, NULL, 2);
    pthread_create(&thread, NULL, queue, NULL);
    // On one CPU, a new thread may have to wait long for its first turn.
    pthread_barrier_wait(&started);
    nap(400);
    pthread_mutex_unlock(&lock);
    pthread_join(thread, NULL);
}

// 64 MiB in all.
OPAQUE void allocate(void) {
    for (int block = 0; block < 4096; block++) {
        void *volatile memory = malloc(16384);
        free(memory);
    }
}

int main(int count, char **words) {
    if (count == 3 && !strcmp(words[1], "split")) split(atol(words[2]));
    else if (count != 2) return 2;
    else if (!strcmp(words[1], "calls")) calls();
    else if (!strcmp(words[1], "search")) search();
    else if (!strcmp(words[1], "waits")) waits();
    else if (!strcmp(words[1], "allocate")) allocate();
    else return 2;
    return 0;
}
