// Three loops that each wait for one known instruction. They are in assembly, so that no compiler
// moves it.
#include <stdlib.h>
#include <string.h>

enum { WORDS = 1 << 24, OUTCOMES = 1 << 20 };

// The division is quick beside the load after it, which misses every cache and the TLB.
__attribute__((noinline)) static long miss_after_division(const long *words, long turns) {
    unsigned long state = 1;
    while (turns--) {
        state = state * 6364136223846793005 + 1442695040888963407;
        unsigned long quotient = state >> 20, rest = 0;
        __asm__ volatile("div %3\n mov (%4,%1,8),%1\n add %1,%2"
                         : "+a"(quotient), "+d"(rest), "+r"(state)
                         : "r"((long)WORDS - 3), "r"(words));
    }
    return state;
}

// Each division needs the result of the one before.
__attribute__((noinline)) static long signed_division(long turns) {
    long value = 0;
    while (turns--)
        __asm__ volatile("or %1,%0\n cqto\n idiv %2" : "+a"(value) : "r"(1l << 62), "r"(3l) : "rdx");
    return value;
}

// The branch goes either way at random, and all else takes a cycle.
__attribute__((noinline)) static long mispredicted(const signed char *outcomes, long turns) {
    long one = 0, other = 0;
    while (turns--)
        __asm__ volatile("test %2,%2\n js 1f\n"
                         "add $1,%0\n xor $5,%0\n add $3,%0\n jmp 2f\n"
                         "1: add $2,%1\n xor $6,%1\n add $7,%1\n 2:"
                         : "+r"(one), "+r"(other)
                         : "r"((long)outcomes[turns % OUTCOMES]));
    return one + other;
}

int main(void) {
    long *words = malloc(WORDS * sizeof *words);
    signed char *outcomes = malloc(OUTCOMES);
    memset(words, 1, WORDS * sizeof *words);
    for (int at = 0; at < OUTCOMES; at++)
        outcomes[at] = random() >> 8;
    volatile long turns = 2000000, sum = miss_after_division(words, turns);
    sum += signed_division(25 * turns);
    sum += mispredicted(outcomes, 25 * turns);
}
