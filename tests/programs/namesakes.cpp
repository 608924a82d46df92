// Takes a known number of page faults in functions that share their names. It is compiled three
// times: as a/util.cpp and b/util.cpp, with PART as the name of the entry, and as the main program.
#include <stdlib.h>
#include <sys/mman.h>

extern volatile char *page;

#define FAULT(count)                             \
    for (long left = (count); left > 0; left--) { \
        *page = 1;                               \
        madvise((void *)page, 1, MADV_DONTNEED); \
    }

#ifdef PART
static inline __attribute__((always_inline)) void step(long count) { FAULT(count) }

static void run(long count) {
    FAULT(count)
    step(3 * count);
}

extern "C" void PART(long count) { run(count); }
#else
extern "C" void in_a(long), in_b(long), in_library(long);
volatile char *page;

void scale(int count) { FAULT(count) }
void scale(double count) { FAULT((long)count) }

int main(int, char **argv) {
    page = (char *)mmap(0, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    in_a(atol(argv[1]));
    in_b(25);
    in_library(40);
    scale(70);
    scale(30.0);
}
#endif
