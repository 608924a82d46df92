// Two threads count in neighbouring members, amid other work on data that is private or only read.
#include <pthread.h>

struct { volatile long produced, consumed; } queue __attribute__((aligned(64)));
struct { volatile long sum __attribute__((aligned(64))); } padded[2];
volatile long weights[8] __attribute__((aligned(64))) = {3, 1, 4, 1, 5, 9, 2, 6};

static void *work(void *second) {
    for (long round = 0; round < 20000000; round++) {
        for (int i = 0; i < 8; i++) padded[second != 0].sum += weights[i];
        if (second) queue.consumed++;
        else queue.produced++;
    }
    return 0;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, 0, work, &other);
    work(0);
    return pthread_join(other, 0);
}
