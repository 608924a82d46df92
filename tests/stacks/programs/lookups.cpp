// Nearly all of its time is in library code, inlined or called, on behalf of one line.
#include <ctime>
#include <map>
#include <string>

int main() {
    std::map<std::string, int> counts;
    while (std::clock() < CLOCKS_PER_SEC / 4)
        for (int i = 0; i < 2000; i++) counts[std::to_string(i * 7919)]++; // the user's line
    return counts.empty();
}
