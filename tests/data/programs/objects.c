// Works on objects of many shapes, and writes to `known` where each member lies.
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define APART __attribute__((noinline))
#define KNOWN(type, object, member) \
    fprintf(known, "%p %zu %s|%s\n", (void *)&(object)->member, sizeof (object)->member, #type, #member)

enum { COUNT = 64 };

struct link { struct link *next; };
struct job { long cost; struct link queue; int priority; };
typedef struct { float x, y; } point;
struct body { point at; short history[6]; unsigned alive : 1, age : 7; long mass; };
struct shape { int kind; long area; };
struct circle { struct shape base; long radius; };
struct token { int kind; union { long number; char letter; } as; };
struct message { int length; struct part { int key, value; } parts[]; };
struct account { long id, balance; } accounts[COUNT];

static FILE *known;
static struct link *queue;
static struct body *bodies;
static struct shape *shapes[COUNT];
static struct token *tokens;
static struct message *message;

APART long queued_cost(struct link *first) {
    long sum = 0;
    for (struct link *link = first; link; link = link->next) {
        struct job *job = (struct job *)((char *)link - offsetof(struct job, queue));
        sum += job->cost * job->priority;
    }
    return sum;
}

static inline long weight(const struct body *body) { return body->mass + (long)body->at.y; }

APART long weigh(struct body *all, int count, int moment) {
    long sum = 0;
    for (int at = 0; at < count; at++)
        sum += weight(&all[at]) + all[at].history[moment] + all[at].age;
    return sum;
}

APART long measure(void *any) {
    struct shape *shape = any;
    if (shape->kind == 0)
        return shape->area;
    struct circle *circle = (struct circle *)shape;
    return circle->radius * circle->radius;
}

APART long read_tokens(int count) {
    long sum = 0;
    for (int at = 0; at < count; at++)
        sum += tokens[at * 7 % count].kind ? tokens[at].as.number : 1;
    return sum;
}

APART long look_up(const struct message *in, int key) {
    for (int at = 0; at < in->length; at++)
        if (in->parts[at].key == key)
            return in->parts[at].value;
    return 0;
}

APART void pay(int to, long amount) { accounts[to].balance += amount; }

static void make(int at) {
    struct job *job = calloc(1, sizeof *job);
    job->queue.next = queue;
    queue = &job->queue;
    KNOWN(struct job, job, cost), KNOWN(struct job, job, priority), KNOWN(struct job, job, queue);
    KNOWN(struct link, queue, next);
    struct body *body = &bodies[at];
    KNOWN(struct body, body, at.y), KNOWN(struct body, body, history), KNOWN(struct body, body, mass);
    fprintf(known, "%p 1 struct body|alive|age\n", (void *)(body->history + 6));
    struct circle *circle = calloc(1, sizeof *circle);
    shapes[at] = &circle->base;
    shapes[at]->kind = tokens[at].kind = at % 2;
    KNOWN(struct circle, circle, radius), KNOWN(struct circle, circle, base);
    KNOWN(struct shape, shapes[at], kind), KNOWN(struct shape, shapes[at], area);
    KNOWN(struct token, &tokens[at], kind), KNOWN(struct token, &tokens[at], as.number);
    struct part *part = &message->parts[at];
    part->key = at;
    fprintf(known, "%p 4 struct message|parts[].key\n", (void *)&part->key);
    fprintf(known, "%p 4 struct message|parts[].value\n", (void *)&part->value);
    KNOWN(struct account, &accounts[at], balance);
}

int main(void) {
    volatile int count = COUNT;
    known = fopen("known", "w");
    bodies = calloc(count, sizeof *bodies);
    tokens = calloc(count, sizeof *tokens);
    message = calloc(1, sizeof *message + count * sizeof(struct part));
    message->length = count;
    KNOWN(struct message, message, length);
    for (int at = 0; at < count; at++)
        make(at);
    fclose(known);
    // A fixed CPU time gives as many bursts on any machine and at any level of optimisation.
    for (int round = 0; round % 4096 != 0 || clock() < CLOCKS_PER_SEC / 2; round++) {
        long sum = queued_cost(queue) + weigh(bodies, count, round % 6) + read_tokens(count);
        sum += look_up(message, round % COUNT);
        for (int at = 0; at < count; at++)
            pay(at, sum + measure(shapes[at]));
    }
}
