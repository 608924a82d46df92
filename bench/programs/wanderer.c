/* wanderer SECONDS: 4,000 threads wander through 4,096 functions, so that nearly every sample has a
   stack of its own. It uses that much CPU. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

enum { FUNCTIONS = 4096, THREADS = 4000, AT_ONCE = 200 };
typedef void Step(uint64_t random, int depth);
static Step *const steps[FUNCTIONS];
static double seconds_each;

static uint64_t next(uint64_t random) { return random * 6364136223846793005u + 1442695040888963407u; }

#define X8(F, p) F(p##0) F(p##1) F(p##2) F(p##3) F(p##4) F(p##5) F(p##6) F(p##7)
#define X64(F, p) X8(F, p##0) X8(F, p##1) X8(F, p##2) X8(F, p##3) X8(F, p##4) X8(F, p##5) X8(F, p##6) X8(F, p##7)
#define X512(F, p) X64(F, p##0) X64(F, p##1) X64(F, p##2) X64(F, p##3) X64(F, p##4) X64(F, p##5) X64(F, p##6) X64(F, p##7)
#define ALL(F) X512(F, 00) X512(F, 01) X512(F, 02) X512(F, 03) X512(F, 04) X512(F, 05) X512(F, 06) X512(F, 07)

/* Each function has eight callees, and prefers the first ones. */
static void step(int own, uint64_t random, int depth) __attribute__((always_inline));
static inline void step(int own, uint64_t random, int depth) {
    if (depth > 0) steps[(own * 8 + 1 + (random >> 61 & random >> 58)) % FUNCTIONS](next(random), depth - 1);
    else for (volatile int left = 2000; left > 0; left--) {}
}

#define DEFINE(n) static void step_##n(uint64_t random, int depth) { step(n, random, depth); }
#define NAME(n) step_##n,
ALL(DEFINE)
static Step *const steps[FUNCTIONS] = {ALL(NAME)};

static void *wander(void *seed) {
    struct timespec used = {0};
    for (uint64_t random = (uintptr_t)seed; used.tv_sec + used.tv_nsec / 1e9 < seconds_each;) {
        for (int walk = 0; walk < 50; walk++) {
            random = next(random ^ random >> 29);
            steps[0](random, 10 + (random >> 20) % 30);
        }
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
    return NULL;
}

int main(int argc, char **argv) {
    seconds_each = atof(argv[argc - 1]) / THREADS;
    for (uintptr_t started = 0; started < THREADS;) {
        pthread_t threads[AT_ONCE];
        for (int it = 0; it < AT_ONCE; it++) pthread_create(&threads[it], NULL, wander, (void *)++started);
        for (int it = 0; it < AT_ONCE; it++) pthread_join(threads[it], NULL);
    }
}
