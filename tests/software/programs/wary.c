// Does what a tracer could disturb, and fails at the first sign of one.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(fact) \
    ((fact) ? (void)0 : (fprintf(stderr, "line %d, errno %d: %s\n", __LINE__, errno, #fact), _exit(99)))

static char *self;

static long cpu_microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void spin(int rounds) {
    for (volatile int i = 0; i < rounds; i++) {}
}

static void burn(long microseconds) {
    for (long end = cpu_microseconds() + microseconds; cpu_microseconds() < end;) spin(50000);
}

static int status_of(pid_t child, int flags) {
    int status;
    CHECK(waitpid(child, &status, flags) == child);
    return status;
}

// These calls fail with EINTR after a mere stop.
static void *wait_often(void *unused) {
    sigset_t all;
    sigfillset(&all);
    int poller = epoll_create1(0), signals = signalfd(-1, &all, 0), pair[2];
    struct epoll_event event = {.events = EPOLLIN};
    struct timespec moment = {0, 1000};
    struct timeval longer = {0, 1000};
    CHECK(!epoll_ctl(poller, EPOLL_CTL_ADD, signals, &event));
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    CHECK(!setsockopt(pair[0], SOL_SOCKET, SO_RCVTIMEO, &longer, sizeof longer));
    for (int i = 0; cpu_microseconds() < 60000; i++) {
        spin(40000);
        CHECK(sigtimedwait(&all, NULL, &moment) == -1 && errno == EAGAIN);
        spin(40000);
        CHECK(!nanosleep(&moment, NULL));
        spin(40000);
        if (i % 4 == 0) CHECK(epoll_wait(poller, &event, 1, 1) == 0);
        if (i % 32 == 1) CHECK(read(pair[0], &event, 1) == -1 && errno == EAGAIN);
    }
    return unused;
}

static void waits(void) {
    sigset_t all;
    pthread_t other;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    pthread_create(&other, NULL, wait_often, NULL);
    wait_often(NULL);
    pthread_join(other, NULL);
}

static void *wait_for_nothing(void *unused) {
    struct epoll_event event;
    for (int poller = epoll_create1(0);;) CHECK(epoll_wait(poller, &event, 1, 20) == 0);
}

// Only a tracee is woken by the SIGCHLD that it ignores.
static void spawns(void) {
    pthread_t waiter;
    pthread_create(&waiter, NULL, wait_for_nothing, NULL);
    for (int round = 0; round < 100; round++) {
        pid_t child = fork();
        if (!child) usleep(500), _exit(0);
        burn(2000);
        CHECK(status_of(child, 0) == 0);
    }
}

// These calls move all their bytes, unless a signal or a stop comes in between.
static void transfers(void) {
    enum { ROUNDS = 150, SIZE = 1 << 19 };
    static char bytes[SIZE];
    int pair[2], random = open("/dev/urandom", O_RDONLY);
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    pid_t reader = fork();
    for (int round = 0; round < ROUNDS; round++) {
        burn(500);
        CHECK(read(random, bytes, SIZE / 8) == SIZE / 8);
        spin(100000);
        CHECK((reader ? write(pair[0], bytes, SIZE) : recv(pair[1], bytes, SIZE, MSG_WAITALL)) == SIZE);
    }
    if (!reader) _exit(0);
    CHECK(status_of(reader, 0) == 0);
}

static volatile int handled;

static void in_order(int signal, siginfo_t *info, void *context) {
    CHECK(info->si_code == SI_QUEUE && info->si_value.sival_int == handled);
    handled++;
}

static void handle_in_order(void) {
    struct sigaction action = {.sa_sigaction = in_order, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGRTMIN, &action, NULL);
}

static void queue(pid_t target, int signal, int value) {
    while (sigqueue(target, signal, (union sigval){value})) CHECK(errno == EAGAIN);
}

// Numbered signals, for a handler, for sigwait and for a signalfd.
static void signals(void) {
    enum { COUNT = 400 };
    sigset_t waited, read_from;
    sigemptyset(&waited), sigaddset(&waited, SIGRTMIN + 1), sigprocmask(SIG_BLOCK, &waited, NULL);
    sigemptyset(&read_from), sigaddset(&read_from, SIGRTMIN + 2);
    sigprocmask(SIG_BLOCK, &read_from, NULL);
    int descriptor = signalfd(-1, &read_from, 0);
    handle_in_order();
    pid_t receiver = getpid(), sender = fork();
    for (int i = 0; i < COUNT && !sender; i++)
        for (int kind = 0; kind < 3; kind++) queue(receiver, SIGRTMIN + kind, i), spin(50000);
    if (!sender) _exit(0);
    for (int i = 0; i < COUNT; i++) {
        siginfo_t info;
        struct signalfd_siginfo record;
        burn(200);
        while (sigwaitinfo(&waited, &info) < 0) CHECK(errno == EINTR);
        CHECK(info.si_value.sival_int == i && info.si_pid == sender);
        CHECK(read(descriptor, &record, sizeof record) > 0 && record.ssi_int == i);
    }
    CHECK(status_of(sender, 0) == 0 && handled == COUNT);
}

static void *brief(void *result) { return burn(1500), result; }
static void *endless(void *unused) { for (;;) spin(1000); }
static void *last(void *unused) { burn(3000), exit(8); }
static void *execute(void *unused) { return burn(2000), execl(self, self, "exit", NULL), unused; }

// Threads and processes that begin and end in every way, and tell their parent.
static void family(void) {
    for (int round = 0; round < 6; round++) {
        pthread_t threads[3];
        void *result;
        for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, brief, &threads[i]);
        for (int i = 0; i < 3; i++) CHECK(!pthread_join(threads[i], &result) && result == &threads[i]);
        pid_t child = fork();
        if (!child) {
            pthread_create(&threads[0], NULL, endless, NULL);
            pthread_create(&threads[1], NULL, execute, NULL);
            endless(NULL);
        }
        CHECK(status_of(child, 0) == 7 << 8);
        if (!(child = vfork())) execute(NULL), _exit(1);
        CHECK(status_of(child, 0) == 7 << 8);
        if (!(child = fork())) pthread_create(&threads[0], NULL, last, NULL), burn(1000), pthread_exit(NULL);
        CHECK(status_of(child, 0) == 8 << 8);
        if (!(child = fork())) endless(NULL);
        burn(3000), kill(child, SIGKILL);
        CHECK(status_of(child, 0) == SIGKILL);
    }
    CHECK(wait(NULL) == -1 && errno == ECHILD);
}

// A busy child stops when it is told to, stays so, and reports nothing else.
static void jobs(void) {
    volatile long *progress = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_t thread;
    int status;
    pid_t child = fork();
    if (!child)
        for (pthread_create(&thread, NULL, endless, NULL);; ++*progress) spin(100);
    for (int round = 0; round < 20; round++) {
        for (long seen = *progress; *progress < seen + 5000;) usleep(200);
        CHECK(waitpid(child, &status, WNOHANG | WUNTRACED | WCONTINUED) == 0);
        kill(child, SIGSTOP);
        status = status_of(child, WUNTRACED);
        CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
        long stopped_at = *progress;
        burn(2000);
        CHECK(*progress == stopped_at);
        kill(child, SIGCONT);
        CHECK(WIFCONTINUED(status_of(child, WCONTINUED)));
    }
    kill(child, SIGTERM);
    CHECK(status_of(child, 0) == SIGTERM);
}

// A busy child under a debugger of our own.
static void debugs(void) {
    pid_t child = fork();
    if (!child) {
        while (ptrace(PTRACE_TRACEME, 0, 0, 0)) CHECK(errno == EPERM);
        raise(SIGSTOP), burn(50000), _exit(5);
    }
    CHECK(WSTOPSIG(status_of(child, 0)) == SIGSTOP);
    CHECK(!ptrace(PTRACE_CONT, child, 0, 0) && status_of(child, 0) == 5 << 8);
}

static pid_t server;
static volatile int sent;

static void *send_always(void *unused) {
    for (;; usleep(100))
        if (sent - handled < 100) queue(server, SIGRTMIN, sent), sent++;
}

// Answers each line once its busy thread has run on, and has handled every signal so far.
static void *answer(void *unused) {
    for (char line[16]; fgets(line, sizeof line, stdin); puts("well"), fflush(stdout))
        for (int wanted = sent + 3; handled < wanted;) usleep(200);
    exit(0);
}

static void serve(void) {
    pthread_t thread;
    sigset_t all, usual;
    server = getpid();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    handle_in_order();
    sigfillset(&all), sigprocmask(SIG_BLOCK, &all, &usual);
    pthread_create(&thread, NULL, send_always, NULL);
    pthread_create(&thread, NULL, answer, NULL);
    sigprocmask(SIG_SETMASK, &usual, NULL);
    endless(NULL);
}

static void without_reading(char **command) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}));
    CHECK(!execv(command[0], command));
}

int main(int count, char **words) {
    self = words[0];
#define IS(name) !strcmp(words[1], name)
    if (IS("exit")) return burn(2000), 7;
    if (IS("crash")) burn(20000), raise(SIGUSR1);
    if (IS("identity")) return burn(20000), printf("%d\n", geteuid()) < 0;
    if (IS("waits")) waits();
    if (IS("spawns")) spawns();
    if (IS("transfers")) transfers();
    if (IS("signals")) signals();
    if (IS("family")) family();
    if (IS("jobs")) jobs();
    if (IS("debugs")) debugs();
    if (IS("serve")) serve();
    if (IS("without-reading")) without_reading(words + 2);
    return puts("well") < 0;
}
