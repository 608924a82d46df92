/* Spends 70% of its time in `seventy` and 30% in `thirty`, both under `work`, by running one loop
   for different lengths in short turns. The first argument is the CPU time in milliseconds. */
#include <stdlib.h>
#include <time.h>

/* A chain of products in a register: the speed of a loop through memory depends on where it lies. */
#define SPIN(count) for (register unsigned long left = (count), state = 1; left--; state *= state) __asm__ volatile("" : "+r"(state))

__attribute__((noinline, aligned(64))) void seventy(long unit) { SPIN(7 * unit); }
__attribute__((noinline, aligned(64))) void thirty(long unit) { SPIN(3 * unit); }

__attribute__((noinline)) void work(long unit) {
    seventy(unit);
    thirty(unit);
}

int main(int argc, char **argv) {
    clock_t end = (argc > 1 ? atol(argv[1]) : 200) * (CLOCKS_PER_SEC / 1000);
    /* Turns of varying length never fall into step with the timer. */
    while (clock() < end) work(20000 + rand() % 20000);
}
