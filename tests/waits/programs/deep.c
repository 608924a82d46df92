// Sleeps beneath a large frame, for about as long as it takes to read that, and for longer.
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

__attribute__((noinline)) static int nap(long nanoseconds) {
    return nanosleep(&(struct timespec){0, nanoseconds}, NULL) + 1;
}

__attribute__((noinline)) static int descend(long nanoseconds) {
    char padding[40000];
    memset(padding, 1, sizeof padding);
    __asm__ volatile("" : : "r"(padding) : "memory");
    return nap(nanoseconds) + 1;
}

int main(void) {
    prctl(PR_SET_TIMERSLACK, 1);
    for (int turn = 0; turn < 5000; turn++)
        descend(turn % 1000 == 0 ? 40000000 : 10000 + turn % 20 * 5000);
}
