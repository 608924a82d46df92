// Threads that fill maps, sort, allocate and contend for a lock.
#include <algorithm>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

static std::mutex lock;
static std::unordered_map<std::string, long> totals;

__attribute__((noinline)) static long depth_first(std::mt19937 &random, int depth) {
    if (depth == 0) {
        std::vector<unsigned> numbers(200);
        std::generate(numbers.begin(), numbers.end(), std::ref(random));
        std::sort(numbers.begin(), numbers.end());
        return numbers[100] % 7;
    }
    return depth_first(random, depth - 1) ^ depth_first(random, depth - 1) * 3;
}

__attribute__((noinline)) static void count_words(std::mt19937 &random) {
    std::map<std::string, long> counts;
    for (int i = 0; i < 8000; i++) counts["word number " + std::to_string(random() % 3000)]++;
    std::lock_guard<std::mutex> held(lock);
    for (auto &[word, count] : counts) totals[word] += count;
}

int main() {
    std::vector<std::thread> threads;
    for (unsigned seed = 0; seed < 2; seed++)
        threads.emplace_back([seed] {
            std::mt19937 random(seed);
            for (int round = 0; round < 30; round++) {
                count_words(random);
                depth_first(random, 8);
            }
        });
    for (auto &thread : threads) thread.join();
    return totals.empty();
}
