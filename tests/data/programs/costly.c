// The argument names a loop that waits for one piece of data. A decoy beside it makes many more
// accesses, to a small table, and takes less time.
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noipa))

enum { COUNT = 1 << 20, SIDE = 2048 };

struct ticket { struct ticket *after; char notes[120]; };
struct bucket { long key, hits; };
struct star { char kind; double place[5]; long brightness; char name[72]; } stars[COUNT];
double grid[SIDE][SIDE];
volatile int table[256];
volatile long sink;

static unsigned long scramble(unsigned long value) { return (value * 0x9e3779b97f4a7c15 >> 17) + 1; }

APART static void decoy(void) {
    long sum = 0;
    for (int at = 0; at < 2000000; at++)
        sum += table[at & 255];
    sink = sum;
}

APART static void follow(struct ticket *ticket) {
    for (int step = 0; step < COUNT / 2; step++)
        ticket = ticket->after;
    sink = (long)ticket;
}

APART static void probe(const struct bucket *buckets) {
    for (long at = 0; at < COUNT / 2; at++)
        sink = buckets[scramble(sink + at) % (8 * COUNT)].hits;
}

APART static void shine(const struct star *all) {
    long sum = 0;
    for (int round = 0; round < 8; round++)
        for (int at = 0; at < COUNT; at++)
            sum += all[at].brightness; // the brightness
    sink = sum;
}

APART static void columns(void) {
    long sum = 0;
    for (int column = 0; column < SIDE; column++)
        for (int row = 0; row < SIDE; row++)
            sum += grid[row][column];
    sink = sum;
}

int main(int count, char **arguments) {
    const char *loop = arguments[count - 1];
    void *heap = memset(malloc(sizeof stars), 1, sizeof stars);
    if (!strcmp(loop, "follow")) {
        struct ticket *tickets = heap;
        // This generator visits every index before it repeats.
        for (long at = 0; at < COUNT; at++)
            tickets[at].after = &tickets[(at * 1664525 + 1013904223) % COUNT];
    }
    if (!strcmp(loop, "static"))
        memset(stars, 1, sizeof stars);
    memset(grid, 0, sizeof grid);
    for (int round = 0; round < 6; round++) {
        if (!strcmp(loop, "follow"))
            follow(heap);
        if (!strcmp(loop, "probe"))
            probe(heap);
        if (!strcmp(loop, "static") || !strcmp(loop, "heap"))
            shine(*loop == 's' ? stars : heap);
        if (!strcmp(loop, "columns"))
            columns();
        decoy();
    }
}
