/* A thread named `toucher` takes 30 page faults in `touch`, which is inlined into `fill`. Another
   10 come from beneath more stack than a dump holds. Then `typed` is called, and time is spent. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noipa))

enum mode { SLOW = -1, FAST = 5 };

static inline __attribute__((always_inline)) void touch(volatile char *byte) { *byte = 1; }

KEPT void fill(char *pages, long count, long size) {
    for (long page = 0; page < count; page++) touch(pages + page * size);
}

KEPT void fault(long count) {
    long size = sysconf(_SC_PAGESIZE);
    char *pages = mmap(0, count * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * size, MADV_NOHUGEPAGE);
    fill(pages, count, size);
}

KEPT void deep(void) {
    volatile char room[32768];
    for (unsigned byte = 0; byte < sizeof room; byte++) room[byte] = 0;
    fault(10);
}

KEPT void *toucher(void *unused) {
    pthread_setname_np(pthread_self(), "toucher");
    fault(30);
    deep();
    return unused;
}

KEPT void typed(int delta, unsigned long size, enum mode mode) {}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, toucher, 0);
    pthread_join(thread, 0);
    typed(-3, -1ul, FAST);
    typed(4, 16, 2);
    while (clock() < CLOCKS_PER_SEC / 20)
        for (volatile int left = 100000; left > 0; left--) {}
}
