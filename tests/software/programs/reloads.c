// Runs the code of two files in turn at one address. In each, the only branch is a loop.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

int main(void) {
    void *place = (void *)0x70000000;
    for (int turn = 0; turn < 2; turn++) {
        // 1 or 9 nops; dec %edi; jnz to the start; ret
        unsigned char code[16], nops = 1 + 8 * turn;
        memset(code, 0x90, nops);
        memcpy(code + nops, (unsigned char[]){0xff, 0xcf, 0x75, -(nops + 4), 0xc3}, 5);
        FILE *file = fopen(turn ? "second" : "first", "w+");
        if (!file || fwrite(code, nops + 5, 1, file) != 1 || fflush(file)) return 1;
        if (mmap(place, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, fileno(file), 0) != place)
            return 1;
        while (clock() < (turn + 1) * CLOCKS_PER_SEC / 20) ((void (*)(int))place)(1000000);
    }
    return 0;
}
