// Two kinds of object take turns at one address, and each has a function of its own that touches it.
// Usage: reuse ROUNDS TOUCHES [threads]. A comment at the end of a line names an allocation site.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define SEPARATE __attribute__((noipa))

// An atomic addition is slow, so most samples are due to it.
SEPARATE void touch_apple(long *apple, long times) {
    while (times--) __atomic_fetch_add(&apple[1], 1, __ATOMIC_SEQ_CST);
}

SEPARATE void touch_pear(long *pear, long times) {
    while (times--) __atomic_fetch_add(&pear[2], 1, __ATOMIC_SEQ_CST);
}

static long rounds, touches;

static void *take_turns(void *unused) {
    long reused = 0;
    for (long round = 0; round < rounds; round++) {
        long *apple = malloc(48); // apple
        volatile size_t address = (size_t)apple;
        touch_apple(apple, touches);
        free(apple);
        long *pear = malloc(48); // pear
        reused += (size_t)pear == address;
        touch_pear(pear, touches);
        free(pear);
    }
    return (void *)reused;
}

int main(int count, char **arguments) {
    rounds = atol(arguments[1]), touches = atol(arguments[2]);
    // A thread that has ended leaves its log to the next. Each pair runs beside the main thread.
    pthread_t threads[2];
    long reused = 0, passes = count > 3 ? 3 : 1;
    rounds /= passes;
    for (long pass = 0; pass < passes; pass++) {
        for (int i = 0; i < 2 && count > 3; i++) pthread_create(&threads[i], 0, take_turns, 0);
        reused += (long)take_turns(0);
        for (int i = 0; i < 2 && count > 3; i++) pthread_join(threads[i], 0);
    }
    puts(reused == passes * rounds ? "reused" : "not reused");
}
