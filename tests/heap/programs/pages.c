// Faults in the pages of a large block, and of a mapping that has grown.
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 4096, SIZE = 1 << 24 };

__attribute__((noipa)) void touch_block(volatile char *pages) {
    for (int i = 0; i < SIZE; i += PAGE) pages[i] = 1;
}

__attribute__((noipa)) void touch_mapping(volatile char *pages) {
    for (int i = 0; i < SIZE; i += PAGE) pages[i] = 2;
}

int main(void) {
    char *block = malloc(SIZE); // block
    touch_block(block);
    free(block);
    char *mapping = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); // mapping
    touch_mapping(mremap(mapping, PAGE, SIZE, MREMAP_MAYMOVE));
}
