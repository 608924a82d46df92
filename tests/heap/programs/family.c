// Allocates known amounts in every way, also in threads and children. A comment at the end of a line
// names an allocation site.
#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MEGABYTE = 1 << 20, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

static void *in_thread(void *unused) {
    for (int i = 0; i < 1000; i++) free(malloc(100)); // thread
    return unused;
}

int main(void) {
    for (int descriptor = 3; descriptor < 100; descriptor++) close(descriptor);
    errno = EDOM;
    for (int i = 0; i < 100000; i++) {
        free(malloc(40)); // freed
        malloc(24); // leaked
        free(strdup("nineteen characters")); // strdup
    }
    for (int i = 0; i < 1000; i++) {
        void *block = calloc(10, 30); // calloc
        block = realloc(block, 5000); // realloc
        free(block);
        posix_memalign(&block, 64, 700); // posix_memalign
        free(aligned_alloc(256, 512)); // aligned_alloc
        free(memalign(128, 900)); // memalign
    }
    char *mapping = mmap(NULL, 8 * MEGABYTE, PROT_READ | PROT_WRITE, PRIVATE, -1, 0); // mmap
    munmap(mapping + MEGABYTE, 2 * MEGABYTE);
    mmap(NULL, 64 * MEGABYTE, PROT_NONE, PRIVATE, -1, 0); // reserved
    printf("errno is %s\n", errno == EDOM ? "kept" : "changed");
    printf("too much gives %p and %d\n", malloc(SIZE_MAX / 2), errno);
    fflush(stdout);

    for (int round = 0; round < 50; round++) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, in_thread, NULL);
        if (fork() == 0) {
            malloc(MEGABYTE); // child
            _exit(0);
        }
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
        wait(NULL);
    }
    printf("the next descriptor is %d\n", dup(0));
    return 7;
}
