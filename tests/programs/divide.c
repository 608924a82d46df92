// Nearly all of its time goes to one division, and all its page faults to another function.
#include <stdlib.h>
#include <time.h>

volatile unsigned long divisor = 3;

__attribute__((noinline)) unsigned long divide(unsigned long value) {
    unsigned long by = divisor;
    for (int turn = 0; turn < 1000000; turn++)
        value = (value | 1ul << 63) / by; // the division
    return value;
}

__attribute__((noinline)) void touch(volatile char *pages, long size) {
    for (long at = 0; at < size; at += 65536)
        pages[at] = 1; // the store
}

int main(void) {
    touch(malloc(64 << 20), 64 << 20);
    while (clock() < CLOCKS_PER_SEC / 4)
        divisor += divide(divisor) == 0;
}
