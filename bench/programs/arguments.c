/* Calls one function of three arguments, with few values or with no value twice. */
#include <stdlib.h>
#include <string.h>

static char buffer[64];

__attribute__((noipa)) void work(char *data, size_t len, int flags) {}
__attribute__((noipa)) void few(long i) { work(buffer + i % 4, i % 10 < 6 ? 16 : 256, 0); }
__attribute__((noipa)) void distinct(long i) { work((char *)(i << 20), i * 2654435761, -i); }

int main(int argc, char **argv) {
    void (*call)(long) = strcmp(argv[2], "few") ? distinct : few;
    for (long i = 0, calls = atol(argv[1]); i < calls; i++) call(i);
}
