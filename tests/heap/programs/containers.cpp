// Allocates only through the standard library. A comment at the end of a line names an allocation site.
#include <map>
#include <memory>
#include <string>
#include <vector>

// These two reach operator new through the same function, and with the same stack pointer.
[[gnu::noipa]] void grow_first(std::vector<long> &numbers, long value) {
    numbers.push_back(value); // first
}

[[gnu::noipa]] void grow_second(std::vector<long> &numbers, long value) {
    numbers.push_back(value); // second
}

int main() {
    size_t sum = 0;
    for (int round = 0; round < 200; round++) {
        std::vector<long> first, second;
        for (long i = 0; i < 1000; i++) grow_first(first, i);
        for (long i = 0; i < 3000; i++) grow_second(second, i);
        std::map<int, long> squares;
        for (int i = 0; i < 300; i++) squares[i] = i * i; // map
        for (int i = 0; i < 100; i++) {
            std::string text(100 + i, 'x'); // string
            sum += text.rfind('x');
        }
    }
    return sum == 0;
}
