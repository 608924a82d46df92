/* Takes as many page faults in `first` and in `second` as its two arguments say. The build can give
   `second` another name, as a compiler does to its copies. */
#include <stdlib.h>
#include <sys/mman.h>

static volatile char *page;

#define FAULT(count)                                   \
    for (long left = (count); left > 0; left--) {      \
        *page = 1;                                     \
        madvise((void *)page, 1, MADV_DONTNEED);       \
    }

void first(long count) { FAULT(count) }

#ifdef COPY
void copy(long count) __asm__("second.constprop.0");
void copy(long count) { FAULT(count) }
void second(long count) { copy(count); }
#else
void second(long count) { FAULT(count) }
#endif

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    page = mmap(0, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    first(atol(argv[1]));
    second(atol(argv[2]));
}
