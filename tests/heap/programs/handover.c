// Two threads send each other objects of one size class and of two kinds, and each frees what it gets. So an
// address soon serves the other thread and the other kind. Usage: handover MILLISECONDS.
// A comment at the end of a line names an allocation site.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#define SEPARATE __attribute__((noipa))
enum { SLOTS = 8, TOUCHES = 12 };

// An atomic addition is slow, so many samples are due to it.
SEPARATE void touch_apple(long *apple, long times) {
    while (times--) __atomic_fetch_add(&apple[2], 1, __ATOMIC_SEQ_CST);
}

SEPARATE void touch_pear(long *pear, long times) {
    while (times--) __atomic_fetch_add(&pear[3], 1, __ATOMIC_SEQ_CST);
}

SEPARATE long *make(long is_apple) {
    long *fruit;
    if (is_apple) {
        fruit = malloc(32); // apple
        fruit[0] = 1;
    } else {
        fruit = malloc(40); // pear
        fruit[0] = 0;
    }
    return fruit;
}

static void touch(long *fruit) {
    (fruit[0] ? touch_apple : touch_pear)(fruit, TOUCHES);
}

static long *_Atomic queues[2][SLOTS];
static atomic_bool is_over;

static void *trade(void *side) {
    unsigned long own = (long)side, random = own + 1, sent = 0, received = 0;
    while (!is_over) {
        long *fruit = atomic_exchange(&queues[own][received % SLOTS], NULL);
        if (fruit) {
            received++;
            touch(fruit);
            free(fruit);
        }
        // A full queue makes the path depend on the other thread.
        int has_room = !queues[!own][sent % SLOTS];
        if (has_room) {
            random = random * 6364136223846793005 + 1442695040888963407;
            long *made = make(random >> 63);
            touch(made);
            queues[!own][sent++ % SLOTS] = made;
        }
        if (!fruit && !has_room) sched_yield();
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t threads[2];
    for (long side = 0; side < 2; side++) pthread_create(&threads[side], NULL, trade, (void *)side);
    long milliseconds = atol(arguments[1]);
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000}, NULL);
    is_over = 1;
    for (long side = 0; side < 2; side++) pthread_join(threads[side], NULL);
}
