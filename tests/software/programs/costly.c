// In each mode, what takes the time is known, and is not what happens most often.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define APART __attribute__((noipa))

static int goes_on(long milliseconds) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000 < milliseconds;
}

volatile uint64_t sink, near[8], divisors[100];

// One load in nine misses every cache.
APART uint64_t probe(uint64_t *far, uint64_t mask, uint64_t key) {
    for (int i = 0; i < 100000; i++) {
#pragma GCC unroll 8
        for (int j = 0; j < 8; j++) key += near[j];
        key += far[key * 0x9e3779b97f4a7c15 >> 32 & mask] + i; // the miss
    }
    return key;
}

static void probes(void) {
    enum { COUNT = 1 << 25 };
    uint64_t *far = memset(malloc(8 * COUNT), 1, 8 * COUNT);
    for (int round = 0; round < 30; round++) sink = probe(far, COUNT - 1, sink);
}

// One call in ten has nearly all the time, and each comes in a row of `row`.
char from[65536], to[65536];
APART void copy(size_t len) { memcpy(to, from, len), sink = 0; }
APART void nothing(void) { sink = 0; }

static void copies(long row) {
    // Rounds of one length could keep the short copies between two ticks.
    while (goes_on(400))
        for (long i = rand() % 4000; i < 10 * 20000; i++) copy(i / row % 10 ? 16 : sizeof to), nothing();
}

// Nearly all the time is in a call that is too long and too rare for a burst to see its start.
APART void count_to(long end) {
    for (long i = 0; i < end; i++) sink = i;
}

APART long fibonacci(long n) { return n < 2 ? n : (sink = fibonacci(n - 1) + fibonacci(n - 2)); }

// Both kinds are called equally often, in turns and from one place.
APART void kind_of_work(int kind) {
    if (kind == 2) sink = (sink | 1ul << 63) / divisors[1] / divisors[2] / divisors[3] / divisors[4];
}

APART void divide(void) {
    uint64_t value = 1;
    for (int i = 0; i < 1000000; i++) value = (value | 1ul << 62) / divisors[i % 100];
    sink = value;
}

// Two threads use neighbouring counters, but never at the same time.
static struct { volatile long counts[2]; } neighbours __attribute__((aligned(64)));
static pthread_barrier_t turn;

static void *count_in_turns(void *side) {
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < 20000000 && round % 2 == (side != NULL); i++) neighbours.counts[side != NULL]++;
        pthread_barrier_wait(&turn);
    }
    return side;
}

static void *count_alone(void *side) {
    while (goes_on(80))
        for (int i = 0; i < 100000; i++) neighbours.counts[side != NULL]++;
    return side;
}

int main(int count, char **words) {
    pthread_t other;
    for (int i = 0; i < 100; i++) divisors[i] = i % 10 == 7 ? 3 + i : 1000;
#define IS(name) !strcmp(words[1], name)
    if (IS("probes")) probes();
    if (IS("copies")) copies(atol(words[2]));
    while (IS("kinds") && goes_on(400))
        for (int i = 0; i < 100000; i++) kind_of_work(1 + i % 2);
    while (IS("counts") && goes_on(400))
        for (int i = 0; i < 400000; i++) count_to(i ? 4 : 100000000);
    while (IS("recurses") && goes_on(300)) fibonacci(30);
    while (IS("divides") && goes_on(300)) divide();
    for (long side = 0; side < 4 && IS("succeeds"); side++)
        pthread_create(&other, NULL, count_alone, (void *)(side % 2)), pthread_join(other, NULL);
    if (IS("hands-over")) {
        pthread_barrier_init(&turn, NULL, 2);
        pthread_create(&other, NULL, count_in_turns, &other), count_in_turns(NULL);
        pthread_join(other, NULL);
    }
}
