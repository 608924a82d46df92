// Spends its time in spin(), which it reaches in the way that its argument names.
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define INLINE static inline __attribute__((always_inline))

static volatile unsigned long sink;

INLINE void step(unsigned long i) { for (int j = 0; j < 1000; j++) sink += i * j; } // hot line
INLINE void steps(void) { for (int i = 0; i < 1000; i++) step(i); }

FRAME void spin(void) {
    while (clock() < CLOCKS_PER_SEC / 4) steps(); // call of steps
}

FRAME void inner(void) { spin(); sink++; }
INLINE void between(void) { inner(); sink++; }
FRAME void outer(void) { between(); sink++; }

FRAME void large(void) {
    volatile char buffer[20000];
    for (unsigned i = 0; i < sizeof buffer; i++) buffer[i] = 0;
    outer();
    sink += buffer[0];
}

FRAME void recurse(int depth) { if (depth) recurse(depth - 1); else outer(); sink++; }
FRAME void handler(int signal) { outer(); sink++; }
FRAME void interrupted(void) { raise(SIGUSR1); sink++; }
FRAME void *thread(void *unused) { outer(); return 0; }

FRAME void ask_kernel(void) { while (clock() < CLOCKS_PER_SEC / 10) sink++; }

static void wait_for_file(const char *pattern) {
    alarm(60);
    for (glob_t found; glob(pattern, 0, NULL, &found);) usleep(20000);
}

int main(int count, char **arguments) {
    const char *way = count > 1 ? arguments[1] : "";
    if (!strcmp(way, "large")) {
        large();
    } else if (!strcmp(way, "deep")) {
        recurse(200);
    } else if (!strcmp(way, "signal")) {
        signal(SIGUSR1, handler);
        interrupted();
    } else if (!strcmp(way, "thread")) {
        pthread_t id;
        pthread_create(&id, 0, thread, 0);
        pthread_join(id, 0);
    } else if (!strcmp(way, "kernel")) {
        ask_kernel();
    } else if (!strcmp(way, "until")) {
        outer();
        wait_for_file(arguments[2]);
    } else {
        outer();
    }
    return sink == 1;
}
