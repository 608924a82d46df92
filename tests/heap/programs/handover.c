// Two threads send each other objects of one size class and of two kinds, and each frees what it gets. So an
// address soon serves the other thread and the other kind. Usage: handover CPU_MILLISECONDS.
// A comment at the end of a line names an allocation site.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SEPARATE __attribute__((noipa))
enum { SLOTS = 8, TOUCHES = 12 };

// An atomic addition is slow, so many samples are due to it.
SEPARATE void touch_apple(long *apple, long times) {
    while (times--) __atomic_fetch_add(&apple[2], 1, __ATOMIC_SEQ_CST);
}

SEPARATE void touch_pear(long *pear, long times) {
    while (times--) __atomic_fetch_add(&pear[3], 1, __ATOMIC_SEQ_CST);
}

// The lowest bit of the result marks an apple.
SEPARATE size_t make(int is_apple) {
    if (is_apple) return (size_t)malloc(32) | 1; // apple
    volatile size_t pear = (size_t)malloc(40); // pear
    return pear;
}

static long *touch(size_t fruit) {
    long *object = (long *)(fruit & ~1ul);
    (fruit & 1 ? touch_apple : touch_pear)(object, TOUCHES);
    return object;
}

static _Atomic size_t queues[2][SLOTS];
static atomic_bool is_over;

static void *trade(void *side) {
    unsigned long own = (long)side, random = own + 1, sent = 0, received = 0;
    while (!is_over) {
        size_t got = atomic_exchange(&queues[own][received % SLOTS], 0);
        if (got) received++, free(touch(got));
        random = random * 6364136223846793005 + 1442695040888963407;
        size_t made = make(random >> 63);
        long *object = touch(made);
        // It never waits for the other thread, which may have no CPU.
        if (queues[!own][sent % SLOTS]) free(object);
        else queues[!own][sent++ % SLOTS] = made;
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t threads[2];
    for (long side = 0; side < 2; side++) pthread_create(&threads[side], NULL, trade, (void *)side);
    while (clock() / (CLOCKS_PER_SEC / 1000) < atol(arguments[1])) usleep(50000);
    is_over = 1;
    for (long side = 0; side < 2; side++) pthread_join(threads[side], NULL);
}
