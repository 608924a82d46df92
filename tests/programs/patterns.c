// Between its two stops, each function's branch follows the pattern that its name says.
#include <signal.h>

#define FUNCTION __attribute__((noipa))
#define ROUNDS 1000

volatile int sink;
unsigned char dice[ROUNDS];

FUNCTION void one(void) { sink = 1; }
FUNCTION void two(void) { sink = 2; }
FUNCTION void three(void) { sink = 3; }
FUNCTION void four(void) { sink = 4; }
void (*handlers[4])(void) = {one, two, three, four};

FUNCTION void at_random(int round) {
    if (dice[round] & 4) sink = 0;
}

FUNCTION void in_turns(int round) {
    if (round & 1) sink = 0;
}

FUNCTION void in_phases(int round) {
    if (round < ROUNDS / 2) sink = 0;
}

FUNCTION void once(int round) {
    if (round & 1) sink = 0;
}

FUNCTION void call_at_random(int round) { handlers[dice[round] & 3](); }
FUNCTION void call_in_turns(int round) { handlers[round & 1](); }
FUNCTION void call_in_phases(int round) { handlers[round < ROUNDS / 2](); }

FUNCTION void steady_loop(int trips) {
    do sink = 0;
    while (--trips);
}

FUNCTION void loop_in_phases(int trips) {
    do sink = 0;
    while (--trips);
}

int main(void) {
    unsigned long state = 1;
    for (int round = 0; round < ROUNDS; round++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        dice[round] = state >> 56;
    }
    raise(SIGSTOP);
    for (int round = 0; round < ROUNDS; round++) at_random(round);
    for (int round = 0; round < ROUNDS; round++) in_turns(round);
    for (int round = 0; round < ROUNDS; round++) in_phases(round);
    once(0);
    for (int round = 0; round < ROUNDS; round++) call_at_random(round);
    for (int round = 0; round < ROUNDS; round++) call_in_turns(round);
    for (int round = 0; round < ROUNDS; round++) call_in_phases(round);
    for (int round = 0; round < ROUNDS / 2; round++) steady_loop(5);
    for (int round = 0; round < ROUNDS / 2; round++) loop_in_phases(round < 450 ? 2 : 32);
    raise(SIGSTOP);
}
