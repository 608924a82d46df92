// Says that it runs, waits for a line, and then allocates more often than a ring can hold.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
    puts("running");
    fflush(stdout);
    getchar();
    for (int i = 0; i < 1000000; i++) free(malloc(32));
    return system("echo finished 2>&1");
}
