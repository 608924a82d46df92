// Two threads count on neighbouring fields of one line, and on one field of another.
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>

struct pair { volatile long left, right; };
struct { char name[64]; struct pair hits[2]; } stats __attribute__((aligned(64)));
volatile long total __attribute__((aligned(64)));
// Large enough to lie in the anonymous part of .bss.
struct { long key; char rest[65528]; } table[32] __attribute__((aligned(65536)));

// It keeps the threads in step.
static pthread_barrier_t step;

static void *count_left(void *unused) {
    for (int i = 0; i < 300; i++) {
        stats.hits[1].left = i; // LEFT
        total = i;
        if (i % 30 == 15) pthread_barrier_wait(&step);
    }
    return unused;
}

static void *count_right(void *unused) {
    for (int i = 0; i < 200; i++) {
        stats.hits[1].right = i; // RIGHT
        total = i;
        if (i % 20 == 10) pthread_barrier_wait(&step);
    }
    return unused;
}

int main(int count, char **arguments) {
    if (count > 1)
        return printf("%p %p %p\n", &stats.hits[1].left, &stats.hits[1].right, &total) < 0;
    // A huge page would serve both stores with one fault.
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    table[20].key = 1;
    table[30].rest[7] = 1;
    pthread_t left, right;
    pthread_barrier_init(&step, NULL, 2);
    pthread_create(&left, NULL, count_left, arguments);
    pthread_create(&right, NULL, count_right, arguments);
    pthread_join(left, NULL);
    return pthread_join(right, NULL);
}
