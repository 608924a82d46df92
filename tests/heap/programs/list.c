// Walks a shuffled list of a million small objects, between which lie others that it never touches.
// With an argument, a forked child does the walking.
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 1 << 20 };

struct node {
    struct node *next;
};

struct node *nodes[COUNT];
void *volatile untouched;

__attribute__((noipa)) struct node *walk(struct node *node, long steps) {
    while (steps--) node = node->next;
    return node;
}

int main(int count, char **arguments) {
    for (long i = 0; i < COUNT; i++) {
        nodes[i] = malloc(sizeof(struct node)); // node
        untouched = malloc(8);
    }
    for (long i = COUNT - 1; i > 0; i--) {
        long j = random() % (i + 1);
        struct node *other = nodes[j];
        nodes[j] = nodes[i], nodes[i] = other;
    }
    for (long i = 0; i < COUNT; i++) nodes[i]->next = nodes[(i + 1) % COUNT];
    if (count > 1 && fork() != 0) return wait(NULL) < 0;
    return walk(nodes[0], 4L * COUNT) != nodes[0];
}
