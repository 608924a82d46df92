/* Spends 70% of its time in `seventy` and 30% in `thirty`, both under `work`, by running one loop
   for different lengths in short turns. The first argument is the CPU time in milliseconds. */
#include <stdlib.h>
#include <time.h>

#define SPIN(count) for (volatile long left = (count); left > 0; left--)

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
