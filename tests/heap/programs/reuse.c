// Two kinds of object take turns at one address, and each has a function of its own that touches it.
// Usage: reuse ROUNDS TOUCHES. A comment at the end of a line names an allocation site.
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

int main(int count, char **arguments) {
    long rounds = atol(arguments[1]), touches = atol(arguments[2]), reused = 0;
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
    puts(reused == rounds ? "reused" : "not reused");
}
