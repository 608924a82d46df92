// Prints the entry of callee(), and the return addresses into middle() and main().
#include <stdio.h>

static void *into_middle;

__attribute__((noipa)) void callee(void) { into_middle = __builtin_return_address(0); }

__attribute__((noipa)) void middle(void) {
    callee();
    printf("%lu %lu %lu", (long)callee, (long)into_middle, (long)__builtin_return_address(0));
}

int main(void) { middle(); }
