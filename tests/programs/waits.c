// Waits in ways whose lengths it measures itself, and prints each as "NAME NANOSECONDS".
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noclone))

struct { long balance; pthread_mutex_t lock; } account = {0, PTHREAD_MUTEX_INITIALIZER};
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_ready = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t lock_is_held;
static int channel[2];

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

#define TIMED(call) ({ long began = now(); call; printf("%s %ld\n", __func__, now() - began); })

KEEP static void one_long_wait(void) { TIMED(usleep(600000)); }
KEEP static void many_short_waits(void) { TIMED(for (int i = 0; i < 600; i++) usleep(500)); }
KEEP static void wait_for_lock(void) { TIMED(pthread_mutex_lock(&account.lock)); }
KEEP static void hold_lock(void) { TIMED(usleep(400000)); }

// Its frame has no fixed size, and holds the return addresses of earlier calls.
KEEP static void read_reply(int size) {
    char *reply = alloca(size);
    TIMED(read(channel[0], reply, 1));
}

KEEP static void *holder(void *unused) {
    pthread_setname_np(pthread_self(), "holder");
    pthread_mutex_lock(&account.lock);
    pthread_barrier_wait(&lock_is_held);
    hold_lock();
    pthread_mutex_unlock(&account.lock);
    return unused;
}

KEEP static void *idle_worker(void *unused) {
    pthread_setname_np(pthread_self(), "pool");
    pthread_mutex_lock(&queue_lock);
    for (;;) pthread_cond_wait(&work_ready, &queue_lock);
    return unused;
}

KEEP static void *in_kernel(void *unused) {
    long began = now();
    pthread_setname_np(pthread_self(), "calls");
    while (now() - began < 200000000) getppid();
    printf("in_kernel %ld\n", now() - began);
    return unused;
}

int main(int count, char **words) {
    long began = now();
    pthread_t thread;
    for (int i = 0; i < 5; i++) pthread_create(&thread, 0, idle_worker, 0);
    one_long_wait();
    many_short_waits();

    pthread_barrier_init(&lock_is_held, 0, 2);
    pthread_create(&thread, 0, holder, 0);
    pthread_barrier_wait(&lock_is_held);
    wait_for_lock();

    if (pipe(channel) != 0) return 1;
    if (fork() == 0) {
        usleep(200000);
        _exit(write(channel[1], "x", 1) != 1);
    }
    read_reply(4000 * count);
    wait(0);

    pthread_create(&thread, 0, in_kernel, 0);
    pthread_join(thread, 0);
    printf("main %ld\n", now() - began);
    return !words;
}
