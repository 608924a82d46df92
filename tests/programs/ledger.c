// Walks a list that is too large for the caches, while a second thread sleeps. It keeps 32 MB, and
// frees 100 blocks of 1 MB. It prints the compiler's layout of `struct entry` as JSON.
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define MEMBER(name) offsetof(struct entry, name), sizeof entries->name

enum { COUNT = 250000 };

struct entry {
    char kind;
    long amount;
    char note[100];
    struct entry *next;
} *entries;

APART void *nap(void *unused) {
    usleep(300000);
    return unused;
}

APART void churn(void) {
    for (int round = 0; round < 100; round++) {
        char *volatile scratch = malloc(1000000);
        free(scratch);
    }
}

APART void fill(void) {
    entries = calloc(COUNT, sizeof *entries);
    for (long at = 0; at < COUNT; at++) entries[at].next = &entries[(at * 40501 + 7) % COUNT];
}

APART struct entry *walk(struct entry *entry, long steps) {
    while (steps--) entry = entry->next;
    return entry;
}

int main(void) {
    pthread_t napper;
    pthread_create(&napper, NULL, nap, NULL);
    churn();
    fill();
    long amount = walk(entries, 40L * COUNT)->amount;
    pthread_join(napper, NULL);
    printf("{\"kind\": [%zu, %zu], \"amount\": [%zu, %zu], \"note\": [%zu, %zu], \"next\": [%zu, %zu]}\n",
           MEMBER(kind), MEMBER(amount), MEMBER(note), MEMBER(next));
    return amount;
}
