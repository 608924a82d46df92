// Functions with many kinds of parameter, and data with many kinds of part.
// It prints the address of each part that the tests ask about.
#include <stdbool.h>
#include <stdio.h>

#define APART __attribute__((noipa))

typedef unsigned short port;
enum colour { NONE = -1, RED, BLUE = 200 };
struct pair { long low, high; };
struct big { long words[5]; };
struct point { double x, y; };

APART double mixed(int count, double scale, const port number, bool flag, enum colour colour,
                   const char *text, float ratio) {
    return count * scale + number + flag + colour + *text + ratio;
}

APART long after_pair(struct pair pair, long last) { return pair.low + last; }
APART long after_big(struct big big, long last) { return big.words[1] + last; }
APART long after_point(struct point point, long last) { return point.x + last; }
APART struct big returns_big(long last) { return (struct big){{last}}; }
APART long many(long a, long b, long c, long d, long e, long f, long g, long h, long last) {
    return a + b + c + d + e + f + g + h + last;
}

struct cell {
    char tag;
    long hits[4];
    struct { int hidden; };
    union { int whole; char bytes[4]; } either;
};
struct cell grid[3][5];
struct pair limits = {1, 2};

#define SHOW(part) printf("%s %p\n", #part, (void *)&part)

int main(void) {
    static volatile int calls[2];
    SHOW(grid[0][0].tag);
    SHOW(grid[2][3].hits[1]);
    SHOW(grid[1][4].hidden);
    SHOW(grid[1][0].either);
    SHOW(limits.high);
    SHOW(calls[1]);
}
