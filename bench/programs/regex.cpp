// A short source that keeps a compiler busy for seconds.
#include <regex>

bool has(const char *text) { return std::regex_search(text, std::regex("a+")); }
