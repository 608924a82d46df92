// Each mode has one classic fault, beside code that is busier but innocent.
// Usage: slow MODE [fixed]. With `fixed`, it follows the advice for that fault.
// A comment at the end of a line names that line.
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define SEPARATE __attribute__((noipa))

static int is_fixed;
static volatile uint64_t sink;

static uint64_t random_number(void) {
    static uint64_t state = 0x2545f4914f6cdd1d;
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    return state >> 16;
}

// Its table stays in the first-level cache.
SEPARATE void innocent(long turns) {
    static volatile uint32_t table[512];
    uint64_t sum = 0;
    for (long turn = 0; turn < turns; turn++) sum += table[turn & 511] ^ turn;
    if (sum == 1) sink = sum;
}

// Repeats `step` for a second of CPU time, so that any machine gets enough samples.
static void repeat(void (*step)(void)) {
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC;) step(), innocent(200000);
}

static void in_threads(long count, void *(*work)(void *)) {
    pthread_t threads[count];
    for (long it = 0; it < count; it++) pthread_create(&threads[it], NULL, work, (void *)it);
    for (long it = 0; it < count; it++) pthread_join(threads[it], NULL);
}

// Memory.

enum { NODES = 1 << 20 };
struct node { struct node *next; long amount; char rest[112]; };
static struct node *cursor;
static long amounts[NODES];

SEPARATE void follow(void) {
    long sum = 0;
    if (is_fixed) for (long it = 0; it < NODES; it++) sum += amounts[it];
    else for (long it = 0; it < 100000; it++) cursor = cursor->next; // chain
    sink = sum;
}

static void chain(void) {
    if (!is_fixed) {
        struct node *nodes = malloc(NODES * sizeof *nodes); // nodes
        for (long it = 0; it < NODES; it++) nodes[it].next = &nodes[(it * 421757 + 12347) % NODES];
        cursor = nodes;
    }
    repeat(follow), repeat(follow);
}

enum { SIDE = 4096 };
long grid[SIDE][SIDE];

SEPARATE void add_grid(void) {
    long sum = 0;
    for (int outer = 0; outer < SIDE; outer++) {
        if (is_fixed) for (int inner = 0; inner < SIDE; inner++) sum += grid[outer][inner];
        else for (int inner = 0; inner < SIDE; inner++) sum += grid[inner][outer]; // stride
    }
    sink = sum;
}

static void stride(void) {
    memset(grid, 1, sizeof grid);
    repeat(add_grid), repeat(add_grid);
}

SEPARATE void add_rows(void) {
    const volatile long *cells = grid[0];
    long sum = 0;
#pragma GCC unroll 16
    for (long it = 0; it < SIDE * SIDE; it++) sum += cells[it];
    sink = sum;
}

static void unrolled(void) {
    memset(grid, 1, sizeof grid);
    repeat(add_rows), repeat(add_rows);
}

// Branches.

enum { ITEMS = 1 << 18 };
static unsigned char items[ITEMS];

SEPARATE void add_large(void) {
    long sum = 0;
    for (long it = 0; it < ITEMS; it++) {
        if (items[it] > 127) { // branch
            sum += items[it];
            asm volatile("");
        }
    }
    sink = sum;
}

static void branch(void) {
    for (long it = 0; it < ITEMS; it++) items[it] = is_fixed ? it * 256 / ITEMS : random_number();
    repeat(add_large);
}

// Threads.

struct tally { long hits; };
static struct tally tallies[64] __attribute__((aligned(64)));
static int spacing;

SEPARATE void *count_hits(void *number) {
    struct tally *own = &tallies[(long)number * spacing];
    for (clock_t start = clock(); clock() - start < 3 * CLOCKS_PER_SEC;) {
        for (long it = 0; it < 100000; it++) {
            __atomic_fetch_add(&own->hits, 1, __ATOMIC_RELAXED); // hits
            innocent(4);
        }
    }
    return NULL;
}

static void false_sharing(void) { spacing = is_fixed ? 32 : 1, in_threads(2, count_hits); }
static void true_sharing(void) { spacing = is_fixed ? 32 : 0, in_threads(2, count_hits); }

// The second thread begins when the first has ended.
static void one_by_one(void) {
    pthread_t thread;
    spacing = 1;
    for (long it = 0; it < 2; it++) pthread_create(&thread, NULL, count_hits, (void *)it), pthread_join(thread, NULL);
}

pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;

SEPARATE void *post_entries(void *unused) {
    for (int it = 0; it < 150; it++) {
        if (is_fixed) innocent(5000000);
        pthread_mutex_lock(&ledger_lock); // lock
        if (!is_fixed) innocent(5000000);
        pthread_mutex_unlock(&ledger_lock);
    }
    return NULL;
}

static void lock(void) { in_threads(4, post_entries); }

// Beside other work, the scheduler may put all threads on one CPU, where a lock costs nothing.
static void spread(void *number) {
    cpu_set_t allowed, own;
    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&own);
    for (long cpu = 0, left = (long)number % CPU_COUNT(&allowed); CPU_COUNT(&own) == 0; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && left-- == 0) CPU_SET(cpu, &own);
    }
    sched_setaffinity(0, sizeof own, &own);
}

static long entry_size;

SEPARATE void check_entry(long turns) {
    uint64_t hash = 1;
    while (turns--) hash = hash * 31 + (hash >> 7);
    sink = hash;
}

// The work between two turns lets the other thread have the lock each time.
SEPARATE void *take_turns(void *number) {
    spread(number);
    for (long turn = 0, start = clock(); turn % 100 || clock() - start < 3 * CLOCKS_PER_SEC; turn++) {
        if (is_fixed) check_entry(entry_size);
        pthread_mutex_lock(&ledger_lock); // turns
        if (!is_fixed) check_entry(entry_size);
        pthread_mutex_unlock(&ledger_lock);
        check_entry(entry_size * 2 / 5);
    }
    return NULL;
}

static void quick_turns(void) { entry_size = 200000, in_threads(2, take_turns); }
static void short_turns(void) { entry_size = 20000, in_threads(2, take_turns); }

// Threads queue for the holder's CPU while the other one is idle.
static void *take_turns_on_two_cpus(void *number) { return take_turns((void *)((long)number % 2)); }
static void bound_turns(void) { entry_size = 1000000, in_threads(8, take_turns_on_two_cpus); }

SEPARATE void *share_file(void *number) {
    spread(number);
    int file = open("ledger", O_CREAT | O_RDWR, 0600);
    for (int it = 0; it < 250; it++) {
        if (is_fixed) check_entry(2000000);
        flock(file, LOCK_EX); // file
        if (!is_fixed) check_entry(2000000);
        flock(file, LOCK_UN);
        check_entry(400000);
    }
    return NULL;
}

static void file_lock(void) { in_threads(2, share_file); }

static sem_t gate;

SEPARATE void *pass_gate(void *number) {
    spread(number);
    for (long turn = 0, start = clock(); turn % 100 || clock() - start < 2 * CLOCKS_PER_SEC; turn++) {
        if (is_fixed) check_entry(entry_size);
        sem_wait(&gate); // gate
        if (!is_fixed) check_entry(entry_size);
        sem_post(&gate);
        check_entry(entry_size / 2);
    }
    return NULL;
}

static void semaphore(void) { entry_size = 200000, sem_init(&gate, 0, 1), in_threads(2, pass_gate); }

// The C library takes the stream's lock, and seldom writes.
SEPARATE void *print_lines(void *unused) {
    for (clock_t start = clock(); clock() - start < 2 * CLOCKS_PER_SEC;) {
        for (int it = 0; it < 10000; it++) fprintf(stderr, "%d\n", it);
    }
    return NULL;
}

static void stream(void) {
    if (freopen("/dev/null", "w", stderr) && setvbuf(stderr, NULL, _IOFBF, BUFSIZ) == 0) in_threads(2, print_lines);
}

// Two threads sleep under a lock, which the third never takes.
SEPARATE void *log_or_work(void *number) {
    if (!number) return innocent(1500000000), NULL;
    for (int it = 0; it < 20; it++) {
        pthread_mutex_lock(&ledger_lock), usleep(10000), pthread_mutex_unlock(&ledger_lock);
    }
    return NULL;
}

static void bystander(void) { in_threads(3, log_or_work); }

SEPARATE void *visit_stripes(void *unused) {
    static pthread_mutex_t stripes[30];
    for (int it = 0; it < 30; it++) {
        for (int turn = 0; turn < 2; turn++) {
            pthread_mutex_lock(&stripes[it]); // stripes
            for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 100;) innocent(100000);
            pthread_mutex_unlock(&stripes[it]);
        }
    }
    return NULL;
}

static void stripes(void) { in_threads(3, visit_stripes); }

// Threads take units as they go. With equal halves, the one on a slower CPU would end the phase alone.
static _Atomic long units_to_compile = 1200, units_to_link = 800;

SEPARATE void *compile_units(void *unused) {
    while (units_to_compile-- > 0) innocent(1000000);
    return NULL;
}

SEPARATE void *link_units(void *unused) {
    uint64_t hash = 1;
    while (units_to_link-- > 0) {
        for (long it = 0; it < 1000000; it++) hash = hash * 31 + (hash >> 7); // serial
    }
    sink = hash;
    return NULL;
}

static void serial(void) {
    in_threads(2, compile_units);
    in_threads(is_fixed ? 2 : 1, link_units);
}

// Waiting, beside a thread that only sleeps and one that only waits for the others.

SEPARATE void *poll_device(void *number) {
    if (number) return usleep(300000), NULL;
    for (int it = 0; it < 40; it++) {
        if (!is_fixed) usleep(25000); // waiting
        innocent(5000000);
    }
    return NULL;
}

static void waiting(void) { in_threads(is_fixed ? 1 : 2, poll_device); }

// Nothing comes through any of them.
SEPARATE void pipes(void) {
    for (int it = 0; it < 50; it++) {
        int ends[2];
        if (pipe(ends) == 0) sink = poll(&(struct pollfd){ends[0], POLLIN}, 1, 20); // pipes
    }
}

// The allocator and the kernel.

SEPARATE void make_tokens(void) {
    static char *volatile tokens[1000], arena[1000][200];
    for (int round = 0; round < 100; round++) {
        for (int it = 0; it < 1000; it++) tokens[it] = is_fixed ? arena[it] : malloc(24 + it % 170); // allocation
        for (int it = 0; it < 1000 && !is_fixed; it++) free(tokens[it]);
    }
}

static void allocation(void) { repeat(make_tokens); }

SEPARATE void fill_pages(void) {
    enum { SIZE = 1 << 20 };
    static volatile char *pages;
    if (!pages || !is_fixed) pages = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long it = 0; it < SIZE; it += 4096) pages[it] = 1; // faults
    if (!is_fixed) munmap((void *)pages, SIZE);
}

static void faults(void) { repeat(fill_pages); }

SEPARATE void write_bytes(void) {
    static char bytes[10000];
    int file = open("/dev/null", O_WRONLY), size = is_fixed ? sizeof bytes : 1;
    for (int it = 0; it < sizeof bytes; it += size) sink = write(file, bytes + it, size); // calls
    close(file);
}

static void calls(void) { repeat(write_bytes); }

// Values.

SEPARATE void checksum(const volatile unsigned char *bytes, size_t length) {
    uint64_t sum = 0;
    for (size_t it = 0; it < length; it++) sum += bytes[it]; // argument
    sink = sum;
}

SEPARATE void check_body(void) { checksum(items, is_fixed ? 8 : 2000), sink++; }

SEPARATE void check_packets(void) {
    for (int it = 0; it < 1000; it++) {
        for (int header = 0; header < 5; header++) checksum(items, 8);
        check_body();
    }
}

static void argument(void) { repeat(check_packets); }

SEPARATE void save(size_t length) {
    static char from[32768], to[32768];
    memcpy(to, from, length); // copy
    asm volatile("" : : "r"(from), "r"(to) : "memory");
}

SEPARATE void save_often(void) {
    for (int it = 0; it < 2000; it++) save(is_fixed ? 16 : 32768);
}

static void copy(void) { repeat(save_often); }

static volatile uint64_t width = 1000;

SEPARATE void bucket(void) {
    uint64_t value = 1;
    for (long it = 0; it < 200000; it++) {
        uint64_t divisor = width;
        value |= 1ull << 62;
        // Without the `asm`, the compiler would see that both ways do the same.
        uint64_t hidden = divisor;
        asm("" : "+r"(hidden));
        value = is_fixed && divisor == 1000 ? value / 1000 : value / hidden; // divisor
    }
    sink = value;
}

static void divisor(void) { repeat(bucket); }

static void nothing(void) {}
static void compute(void) { repeat(nothing); }

int main(int count, char **arguments) {
    static const struct { const char *name; void (*run)(void); } modes[] = {
        {"chain", chain}, {"stride", stride}, {"branch", branch}, {"false-sharing", false_sharing},
        {"true-sharing", true_sharing}, {"one-by-one", one_by_one}, {"lock", lock}, {"serial", serial},
        {"waiting", waiting}, {"allocation", allocation}, {"faults", faults}, {"calls", calls},
        {"argument", argument}, {"copy", copy}, {"divisor", divisor}, {"compute", compute},
        {"unrolled", unrolled}, {"bystander", bystander}, {"stripes", stripes}, {"pipes", pipes},
        {"quick-turns", quick_turns}, {"short-turns", short_turns}, {"file-lock", file_lock},
        {"stream", stream}, {"semaphore", semaphore}, {"bound-turns", bound_turns},
    };
    is_fixed = count > 2;
    for (size_t it = 0; it < sizeof modes / sizeof *modes; it++) {
        if (strcmp(modes[it].name, arguments[1]) == 0) return modes[it].run(), puts("done"), 0;
    }
    return 3;
}
