// Between its two stops, every branch of this program goes a known way a known number of times.
#include <signal.h>
#include <stdlib.h>

#define FUNCTION __attribute__((noinline))

volatile int sink, rounds = 100, rows = 3, columns = 7;
const char *volatile number = "1";

FUNCTION void rare(void) { sink += 1; }
FUNCTION void usual(void) { sink += 2; }
FUNCTION void seldom(void) { sink += 3; }
void (*volatile handlers[2])(void) = {usual, seldom};

FUNCTION void choose(int round) {
    if (round % 4 == 0) // one in four
        rare();
    sink++;
}

FUNCTION void nest(void) {
    for (int row = 0; row < rows; row++) {
        for (int column = 0; column < columns; column++)
            sink += column;
        choose(1);
    }
}

FUNCTION void dispatch(int round) {
    handlers[round % 10 >= 7]();
    sink++;
}

FUNCTION void biased(int round) {
    if (round % 5 == 0) // one in five
        sink += atoi(number);
    sink++;
}

// Keeps the rest away from the ends of the trace.
FUNCTION void margin(void) {
    for (int turn = 0; turn < 70; turn++) sink++;
}

int main(void) {
    raise(SIGSTOP);
    margin();
    for (int round = 0; round < rounds; round++) {
        choose(round);
        nest();
        dispatch(round);
        biased(round);
    }
    margin();
    raise(SIGSTOP);
}
