// Two threads take turns to count on one cache line, which is at a fixed address and in no variable.
#include <atomic>
#include <sys/mman.h>
#include <thread>

struct Gauge { std::atomic<long> ticks; long spare; };
static std::atomic<int> turn;

__attribute__((noipa)) static void count(Gauge *gauges, int own) {
    for (int round = 0; round < 100; round++) {
        while (turn != own)
            std::this_thread::yield();
        gauges[own].ticks.fetch_add(1); // the tick
        turn.store(1 - own, std::memory_order_release);
    }
}

int main() {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    auto *gauges = (Gauge *)mmap((void *)0x10000000, 4096, PROT_READ | PROT_WRITE, flags, -1, 0);
    std::thread other(count, gauges, 1);
    count(gauges, 0);
    other.join();
}
