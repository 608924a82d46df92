// Keeps every CPU busy for some seconds, under a stack that fills perf's 8 KiB dump.
// Prints the CPU time that it used.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static _Atomic int done;

static void *spin(void *unused) {
    volatile unsigned char frame[16384] = {1};
    for (unsigned turn = 0; !done; turn++) frame[turn % sizeof frame] += turn;
    return unused;
}

int main(int argc, char **argv) {
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    pthread_t threads[cpus];
    for (long i = 0; i < cpus; i++) pthread_create(&threads[i], NULL, spin, NULL);
    sleep(argc > 1 ? atoi(argv[1]) : 1);
    done = 1;
    for (long i = 0; i < cpus; i++) pthread_join(threads[i], NULL);
    printf("%f\n", (double)clock() / CLOCKS_PER_SEC);
}
