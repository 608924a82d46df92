/* Does what a tracer would disturb, and exits with 0 if nothing was. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noinline, noipa)) void work(int n) {}

static char block[1 << 20];

/* Has a child send SIGWINCH, which is ignored, whenever this process sleeps, and then empty a pipe. */
static void pester(int *ends, int wakes) {
    pid_t parent = getpid();
    if (fork()) return;
    char path[64], text[256];
    sprintf(path, "/proc/%d/stat", parent);
    for (int sent = 0; sent < 20; usleep(500)) {
        FILE *file = fopen(path, "r");
        if (!file || getppid() != parent) _exit(0);
        if (fgets(text, sizeof text, file) && strstr(text, ") S ")) kill(parent, SIGWINCH), sent++;
        fclose(file);
    }
    if (wakes) write(ends[1], "x", 1);
    close(ends[1]);
    while (!wakes && read(ends[0], block, sizeof block) > 0) {}
    _exit(0);
}

static int wait_for_event(void) {
    int ends[2];
    pipe(ends), pester(ends, 1);
    int set = epoll_create1(0);
    struct epoll_event event = {EPOLLIN};
    epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event);
    return epoll_wait(set, &event, 1, -1) != 1;
}

/* The wait is the first call that is not safe, since an earlier program has made the set. */
static int wait_in_inherited_set(int set, int writer) {
    struct epoll_event event;
    pester((int[]){-1, writer}, 1);
    return epoll_wait(set, &event, 1, -1) != 1;
}

static int write_much(void) {
    int ends[2];
    pipe(ends), pester(ends, 0);
    return write(ends[1], block, sizeof block) != sizeof block;
}

static int be_debugged(void) {
    int status;
    pid_t parent = getpid();
    if (!fork()) _exit(ptrace(PTRACE_SEIZE, parent, 0, 0) != 0);
    return wait(&status) < 0 || status != 0;
}

/* Runs a command under a filter that kills it for a system call that does not exist. */
static int confine(char **command) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 4096, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) ||
           execv(*command, command);
}

static void *nothing(void *unused) { return NULL; }

/* After each line, calls the library's function. The library is loaded after a thread has run. */
static int serve(void) {
    pthread_t thread;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_create(&thread, NULL, nothing, NULL), pthread_join(thread, NULL);
    for (char line[16]; fgets(line, sizeof line, stdin); puts("done"), fflush(stdout)) {
        if (*line == 'w') work(strlen(line)), memcpy(block, line, strlen(line));
        if (*line == 'l') ((void (*)(int))dlsym(dlopen("./library", RTLD_NOW), "lookup"))(7);
    }
    return 0;
}

int main(int argc, char **argv) {
    char *what = argv[1];
    if (!strcmp(what, "launch")) {
        int ends[2], set = epoll_create1(0);
        pipe(ends), epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN});
        dup2(set, 100), dup2(ends[1], 101);
        return execv(argv[2], argv + 2);
    }
    if (!strcmp(what, "confine")) return confine(argv + 2);
    work(1);
    if (!strcmp(what, "spin")) {
        printf("%d\n", getpid()), fflush(stdout), alarm(60);
        for (;;) {}
    }
    if (!strcmp(what, "epoll")) return wait_for_event();
    if (!strcmp(what, "inherited")) return wait_in_inherited_set(100, 101);
    if (!strcmp(what, "write")) return write_much();
    if (!strcmp(what, "debugged")) return be_debugged();
    if (!strcmp(what, "privileged")) return geteuid() == getuid();
    if (!strcmp(what, "serve")) return serve();
    return 2;
}
