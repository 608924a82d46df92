// Each function makes one access that looks like an access to something else. It is never run.
#define APART __attribute__((noinline))

struct flags { unsigned ready : 1, dirty : 1; long count; };
struct stack { long saved[4], items[8]; };
struct job { long cost; struct link { struct link *next; } queue; };

// Whichever way these are laid out, another array lies before `letters`.
long before[200] = {1}, letters[26] = {1}, after[200] = {1};

APART int is_ready(struct flags *flags) { return flags->ready; }
APART long counted(struct flags *flags) { return flags->count; }
APART long top(struct stack *stack, long depth) { return stack->items[depth - 1]; }
APART long item(struct stack *stack, long at) { return stack->items[at]; }
APART long letter(long code) { return letters[code - 'a']; }
APART long nth_letter(long at) { return letters[at]; }
APART long cost(struct link *link) { return ((struct job *)((char *)link - 8))->cost; }

APART long local(long depth) {
    int narrow[16];
    long one[8], other[8];
    __asm__ volatile("" : : "r"(narrow), "r"(one), "r"(other) : "memory");
    return one[depth - 1] + other[depth - 1];
}

int main(void) {}
