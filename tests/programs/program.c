// The `./program` of the manual's commands: two threads that sum buffers of two sizes, and whose
// counters share a cache line.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHORT = 64, LONG = 4096, ROUNDS = 40000 };

struct {
    volatile long first;
    volatile long second;
} counters __attribute__((aligned(64)));

__attribute__((noinline)) long work(const unsigned char *data, size_t len) {
    long sum = 0;
    for (size_t at = 0; at < len; at++) {
        if (data[at] % 8 == 0)
            sum = sum / (data[at] + 1) + at;
        else
            sum += data[at];
    }
    return sum;
}

static void *run(void *counter) {
    unsigned char *data = malloc(LONG);
    for (int at = 0; at < LONG; at++)
        data[at] = at * at % 251;
    for (int round = 0; round < ROUNDS; round++) {
        *(volatile long *)counter += work(data + round % 8, LONG - 8);
        for (int at = 0; at < 512; at += SHORT)
            *(volatile long *)counter += work(data + at, SHORT);
    }
    free(data);
    return NULL;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, run, (void *)&counters.second);
    run((void *)&counters.first);
    pthread_join(other, NULL);
    printf("%ld\n", counters.first + counters.second);
}
