// `heavy` and `light` share the time of a leaf that keeps no frame, three to one. They are reached
// through as many frames of 4 KB as there are arguments. It includes nothing, so it builds for any ABI.
#define FRAME __attribute__((noipa))

static volatile unsigned long sink;

FRAME void leaf(long turns) { while (turns--) sink += turns; }
FRAME void heavy(void) { leaf(3000000); sink++; }
FRAME void light(void) { leaf(1000000); sink++; }

FRAME void descend(int depth) {
    volatile char buffer[4000];
    for (unsigned i = 0; i < sizeof buffer; i++) buffer[i] = 0;
    if (depth) descend(depth - 1);
    else for (int i = 0; i < 100; i++) heavy(), light();
    sink += buffer[0];
}

int main(int count, char **arguments) {
    descend(count - 1);
    return sink == 1;
}
