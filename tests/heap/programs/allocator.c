// An allocator that never frees, for a library or an executable. With -DNEW it has an operator new.
#include <string.h>

static _Alignas(16) char arena[64 << 20];
static size_t used;

void *malloc(size_t size) { return arena + __atomic_fetch_add(&used, (size + 31) & -16, __ATOMIC_RELAXED); }
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *old, size_t size) { return old ? memmove(malloc(size), old, size) : malloc(size); }
void free(void *block) {}

#ifdef NEW
void *_Znwm(size_t size) { return malloc(size); }
#endif
