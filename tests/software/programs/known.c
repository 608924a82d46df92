// Its branches, addresses and arguments are known. It runs for MILLISECONDS of CPU time a thread.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define LINE __attribute__((aligned(64)))

volatile long source[3] LINE, sink LINE, scale = 1;
static long milliseconds;

static long spent(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int goes_on(void) { return spent() < milliseconds; }

APART void work(long len, double ratio) { sink = len + (ratio > 1); }
APART void small(void) { work(16, scale * 0.5), sink = source[0]; }
APART void large(void) { work(256, scale * 0.5), sink = source[2]; }
void (*volatile indirect)(void) = large;

APART void rounds(void) {
    for (int i = 0; i < 400000; i++)
        if (i % 4) small(); else indirect();
}

// No emulator can know the time stamp.
APART void stamp(long seven, long time) { sink = seven + time; }
APART void stamps(void) {
    for (int i = 0; i < 100000; i++) stamp(7 * scale, __builtin_ia32_rdtsc());
}

// Every burst ends here within two branches.
APART void gamble(void) {
    for (int i = 0; i < 100000; i++)
        if (__builtin_ia32_rdtsc() & 64) sink = 0;
}

struct { volatile long left, right; } pair LINE;
struct { long count; } total LINE;
struct { volatile long value; } constant LINE;

// On a busy machine, the two threads might otherwise only take turns on one CPU.
static void keep_to_cpu(int which) {
    cpu_set_t allowed, own = {0};
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && which-- == 0) CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
}

static void *share(void *side) {
    keep_to_cpu(side != NULL);
    while (goes_on())
        for (int i = 0; i < 50000; i++) {
            for (int j = 0; j < 4; j++)
                if (side) pair.right += constant.value + constant.value + constant.value;
                else pair.left += constant.value + constant.value + constant.value;
            __atomic_fetch_add(&total.count, 1, __ATOMIC_RELAXED);
        }
    return side;
}

APART void clocks(void) {
    struct timespec now;
    for (int i = 0; i < 20000; i++) clock_gettime(CLOCK_MONOTONIC, &now), small();
}

int main(int count, char **words) {
    if (count != 3) return 2;
    milliseconds = atol(words[2]);
    if (!strcmp(words[1], "share")) {
        pthread_t other;
        constant.value = 1;
        pthread_create(&other, NULL, share, &other);
        share(NULL);
        return pthread_join(other, NULL);
    }
    if (!strcmp(words[1], "naps")) {
        for (int nap = 0; nap < 20000; nap++) usleep(1);
        milliseconds += spent();
    }
    void (*chosen)(void) = !strcmp(words[1], "stamps") ? stamps : rounds;
    if (!strcmp(words[1], "gamble")) chosen = gamble;
    if (!strcmp(words[1], "clocks")) chosen = clocks;
    while (goes_on()) chosen();
    return 0;
}
