/* A 32-bit program that needs no 32-bit libraries. */
void work(int first, int second) {}

void _start(void) {
    for (int i = 0; i < 10; i++) work(16, i < 7 ? 1 : 2);
    __asm__("int $0x80" ::"a"(1), "b"(0));
}
