// Takes one path, over and over, that a test can compute. It depends on a register and on memory,
// so a burst whose registers and memory are of different moments leaves it.
#include <stdint.h>
#include <time.h>

#define APART __attribute__((noipa))

volatile uint64_t state;
APART void even(uint64_t step, uint64_t value) {}
APART void odd(uint64_t step, uint64_t value) {}

int main(void) {
    while (clock() < CLOCKS_PER_SEC / 2) {
        state = 0;
        for (uint64_t step = 0; step < 1 << 16; step++) {
            uint64_t value = state = (state ^ state >> 29 ^ step) * 0x9e3779b97f4a7c15 + 1;
            (value >> 63 ? odd : even)(step, value);
        }
    }
}
