// Starts THREADS threads that sleep for SECONDS, in naps of MILLISECONDS if that is given.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static long nap;

static void *sleeper(void *unused) {
    for (;;) usleep(nap);
    return unused;
}

int main(int count, char **words) {
    nap = 1000 * (count > 3 ? atol(words[3]) : 1000000);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_t thread;
    for (int i = 0; i < atoi(words[1]); i++) pthread_create(&thread, &small, sleeper, 0);
    sleep(atoi(words[2]));
}
