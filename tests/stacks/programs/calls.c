// `heavy` and `light` share the time of a leaf that keeps no frame, three to one. They are reached
// through as many frames of 4 KB as there are arguments. It includes nothing, so it builds for any ABI.
#define FRAME __attribute__((noipa))

static volatile unsigned long sink;

FRAME void leaf(long turns) { while (turns--) sink += turns; }
FRAME void heavy(long turns) { leaf(3 * turns); sink++; }
FRAME void light(long turns) { leaf(turns); sink++; }

FRAME void descend(int depth) {
    volatile char buffer[4000];
    for (unsigned i = 0; i < sizeof buffer; i++) buffer[i] = 0;
    if (depth) descend(depth - 1);
    // Rounds of one length could keep step with the timer.
    else for (long turns = 1000000; turns <= 20000000; turns += 1000000) heavy(turns), light(turns);
    sink += buffer[0];
}

int main(int count, char **arguments) {
    descend(count - 1);
    return sink == 1;
}
