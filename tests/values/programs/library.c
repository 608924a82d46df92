/* A shared library that calls its own function before `main` does. */
__attribute__((noinline, noipa)) void lookup(int key) {}
__attribute__((constructor)) static void prepare(void) { lookup(1); }
