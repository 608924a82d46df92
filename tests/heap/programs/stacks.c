// Allocates on unusual stacks: the smallest that a thread can have, a context's, a signal's, and one
// that the program switches to by hand, as coroutines do, of which the unwind tables know nothing.
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { SIZE = 1 << 16 };

static void work(void) {
    for (int i = 0; i < 1000; i++) free(malloc(100)); // work
}

static void *in_thread(void *unused) { return work(), unused; }

static void in_handler(int number) { work(); }

// What lies above the stack cannot be read.
static char *new_stack(void) {
    char *stack = mmap(NULL, 2 * SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack, SIZE, PROT_READ | PROT_WRITE);
    return stack;
}

__attribute__((noipa)) static void call_on(char *top, void (*function)(void)) {
    asm volatile("mov %%rsp, %%rbx; mov %0, %%rsp; call *%1; mov %%rbx, %%rsp"
                 : "+D"(top), "+S"(function)
                 :
                 : "rbx", "memory");
}

int main(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    pthread_create(&thread, &attributes, in_thread, NULL);
    pthread_join(thread, NULL);

    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = new_stack(), .ss_size = SIZE};
    there.uc_link = &here;
    makecontext(&there, work, 0);
    swapcontext(&here, &there);

    sigaltstack(&(stack_t){.ss_sp = new_stack(), .ss_size = SIZE}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);

    call_on(new_stack() + SIZE, work);
    puts("finished");
}
