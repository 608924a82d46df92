/* Calls with known arguments. The first argument of the program says which. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noipa))

enum mode { SLOW = -1, FAST = 5 };

volatile long counter;
volatile int table[16];
static char source[8192], target[8192];

KEPT void work(size_t len) { __asm__ volatile("" ::"r"(len)); }
KEPT void typed(int delta, unsigned char byte, bool flag, enum mode mode, volatile int *slot,
                void (*callback)(size_t)) {}
KEPT void one(int n) {}
KEPT void two(int n) {}
KEPT void three(int n) {}

KEPT void small(void) { work(16); }
KEPT void large(int i) { work(i % 10 == 9 ? 4096 : 256); }
KEPT void copy_header(size_t size) { memcpy(target, source, size); }
KEPT void copy_body(size_t size) { memcpy(target, source, size); }

/* 16, 256 and 4096 in the ratio 60:30:10, in a pattern of period 10. */
static void *mix(void *count) {
    for (long i = 0; i < (long)count; i++) i % 10 < 6 ? small() : large(i);
    return NULL;
}

static void in_thread(long count) {
    pthread_t thread;
    pthread_create(&thread, NULL, mix, (void *)count);
    pthread_join(thread, NULL);
}

static void copy(void) {
    for (int i = 0; i < 300; i++) i % 3 ? copy_header(24) : copy_body(5000);
}

static void *become(void *path) { execl(path, path, "mix", "10", NULL); }

static void on_signal(int number) { work(number); }

/* Answers each line, after doing what it says. */
static void serve(char **argv) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (char line[16]; fgets(line, sizeof line, stdin); puts("done"), fflush(stdout)) {
        if (*line == 'm') mix((void *)100), in_thread(100), copy();
        if (*line == 'e') puts("done"), fflush(stdout), execv(argv[0], argv);
    }
}

int main(int argc, char **argv) {
    char *what = argv[1];
    long count = argc > 2 ? atol(argv[2]) : 0;
    if (!strcmp(what, "mix")) mix((void *)count);
    if (!strcmp(what, "copy")) copy();
    if (!strcmp(what, "usurp")) pthread_create(&(pthread_t){0}, NULL, become, argv[0]), sleep(60);
    if (!strcmp(what, "serve")) serve(argv);
    if (!strcmp(what, "count"))
        for (int i = 0; i < count; i++) counter = i, table[i % 2] = i;
    if (!strcmp(what, "typed"))
        for (int i = 0; i < 10; i++)
            typed(-7, 200, true, i < 8 ? SLOW : FAST, &table[3], work), one(1), two(2), three(3), work(4);
    if (!strcmp(what, "family")) {
        /* The child's calls come after its parent has become another program. */
        int ready[2];
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        in_thread(100);
        if (!fork()) {
            pipe2(ready, O_CLOEXEC);
            if (fork()) execl(argv[0], argv[0], "mix", "100", NULL);
            close(ready[1]);
            read(ready[0], source, 1);
            in_thread(100);
            _exit(0);
        }
        while (wait(NULL) > 0) {}
    }
    if (!strcmp(what, "signals")) {
        signal(SIGUSR1, on_signal), signal(SIGTRAP, on_signal);
        raise(SIGUSR1), raise(SIGTRAP);
        int status;
        pid_t child = fork();
        if (!child) raise(SIGSTOP), _exit(3);
        waitpid(child, &status, WUNTRACED);
        if (!WIFSTOPPED(status)) return 1;
        kill(child, SIGCONT);
        waitpid(child, &status, 0);
        return WEXITSTATUS(status);
    }
#ifndef STATIC
    if (!strcmp(what, "plugin"))
        for (int round = 0; round < 2; round++) {
            void *library = dlopen("./library", RTLD_NOW);
            for (int i = 0; i < 20; i++) ((void (*)(int))dlsym(library, "lookup"))(9);
            dlclose(library);
        }
#endif
    return 0;
}
