/* One function, which takes 900 page faults on one line and 300 on another. */
#include <sys/mman.h>

int main(void) {
    volatile char *page = mmap(0, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 900; i++) *page = 1, madvise((void *)page, 1, MADV_DONTNEED);
    for (int i = 0; i < 300; i++) *page = 2, madvise((void *)page, 1, MADV_DONTNEED);
}
