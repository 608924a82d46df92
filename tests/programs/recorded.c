// Work whose profile is known, for the tests of `record` and `stat`. Build it with -no-pie.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef COUNTED
#define COUNTED counted
#endif
#define DISTINCT __attribute__((noipa, aligned(64)))

DISTINCT void COUNTED(long number) { __asm__ volatile("" ::"r"(number)); }

static void call(long times) {
    for (long number = 0; number < times; number++) COUNTED(number);
}

static inline __attribute__((always_inline)) void spin(long turns) {
    for (unsigned long state = 1; turns--; state = state * state + 1) __asm__ volatile("" : "+r"(state));
}

DISTINCT void seventy(long unit) { spin(7 * unit); }
DISTINCT void thirty(long unit) { spin(3 * unit); }

// Turns of varying length never fall into step with the timer.
static void split(long milliseconds) {
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000)) {
        long unit = 50000 + rand() % 50000;
        seventy(unit), thirty(unit);
    }
}

static void *call_in_thread(void *times) { return call((long)times), NULL; }

// A thread and a child process call it as often as this thread does.
static void family(long times) {
    pthread_t thread;
    if (fork() == 0) call(times), _exit(0);
    pthread_create(&thread, NULL, call_in_thread, (void *)times);
    call(times);
    pthread_join(thread, NULL);
    wait(NULL);
}

// `perf stat -I` prints nothing of a command that has ended before perf began to wait for it.
static void let_parent_fall_asleep(void) {
    char path[32], state = 0;
    sprintf(path, "/proc/%d/stat", getppid());
    for (FILE *file; state != 'S' && (file = fopen(path, "r")); fclose(file), usleep(1000))
        if (fscanf(file, "%*d %*s %c", &state) != 1) exit(1);
}

// With the recorder stopped, the last records are dropped, and no later one can report that.
static void unheard(long times) {
    call(times / 2);
    kill(getppid(), SIGSTOP);
    call(times - times / 2);
    kill(getppid(), SIGCONT);
}

// Makes as many calls as each line says, and answers.
static void serve(void) {
    for (long times; scanf("%ld", &times) == 1; printf("%ld\n", times)) call(times);
}

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static _Atomic long born, finished, has_stopped;

static void *member(void *is_parent);

static void bear(long is_parent) {
    pthread_t thread;
    pthread_attr_t attr;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, 256 << 10);
    born++;
    if (pthread_create(&thread, &attr, member, (void *)is_parent)) born--;
}

static void *member(void *is_parent) {
    if (is_parent && !has_stopped) usleep(5000), bear(1);
    pthread_rwlock_rdlock(&gate);
    call(1);
    finished++;
    return NULL;
}

// Has threads wait while more are born, each from the youngest. After a line, each makes one call.
static void crowd(long size) {
    pthread_rwlock_wrlock(&gate);
    for (long index = 0; index < size; index++) bear(index % (size / 2) == 0);
    puts("ready");
    getchar();
    has_stopped = 1;
    pthread_rwlock_unlock(&gate);
    while (finished < born) usleep(1000);
    printf("%ld\n", (long)born);
}

int main(int argc, char **argv) {
    long number = argc > 2 ? atol(argv[2]) : 0;
    setlinebuf(stdout);
    if (!strcmp(argv[1], "address")) printf("%p", (void *)COUNTED);
    if (!strcmp(argv[1], "split")) split(number);
    if (!strcmp(argv[1], "call")) call(number);
    if (!strcmp(argv[1], "family")) family(number);
    if (!strcmp(argv[1], "awaited")) family(number), let_parent_fall_asleep();
    if (!strcmp(argv[1], "unheard")) unheard(number);
    if (!strcmp(argv[1], "serve")) serve();
    if (!strcmp(argv[1], "crowd")) crowd(number);
    return 0;
}
