// Symbols of every awkward sort: aliases, labels, indirect functions, clones and PLT stubs.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

extern "C" {
int strong(int n) { return n * 7 + 1; }
int __underscored(int) __attribute__((alias("strong")));
int weak_and_much_longer(int) __attribute__((weak, alias("strong")));
int strong_longer(int) __attribute__((alias("strong")));

static int chosen(int n) { return n + 2; }
static void *resolve() { return (void *)chosen; }
int indirect(int) __attribute__((ifunc("resolve")));

long table[64];
}

asm(".pushsection .text\n"
    ".globl global_label\n"
    "global_label:\n"
    "local_label: nop; nop; nop; nop\n"
    ".type sizeless, %function\n"
    "sizeless: nop; nop; nop; nop\n"
    ".popsection");

namespace shapes {
struct Counter {
    std::map<int, int> seen;
    __attribute__((noinline)) Counter() { seen[1] = 2; }
    __attribute__((noinline)) int add(int key) { return ++seen[key]; }
};
}

int main(int argc, char **argv) {
    shapes::Counter counter;
    void (*volatile release)(void *) = free;
    release(strdup(argv[0]));
    free(strdup(argv[0]));
    printf("%d %d\n", counter.add(strong(argc)), indirect(argc));
}
