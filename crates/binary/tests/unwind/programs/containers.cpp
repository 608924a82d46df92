// Allocates, compares strings and throws, so that samples fall all over the standard library.
#include <ctime>
#include <map>
#include <stdexcept>
#include <string>

__attribute__((noipa)) void fill(std::map<std::string, int> &map) {
    for (int i = 0; i < 200; i++) map[std::to_string(i * 7919) + " is long enough for the heap"]++;
    throw std::runtime_error("full");
}

int main() {
    while (std::clock() < CLOCKS_PER_SEC / 4) {
        std::map<std::string, int> map;
        try {
            fill(map);
        } catch (const std::exception &) {
        }
    }
}
