/* Writes its registers and its stack from inside a signal's handler, as a
   collector would copy them: x0 to x30, sp, pc, and then the bytes above sp. */
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noipa))

static volatile int sink;
static uint64_t registers[33];
static char *top, stack[1 << 16];

FRAME void dump(void) {
    __asm__ volatile("stp x29, x30, [%0, 232]; mov x9, sp; adr x10, .; stp x9, x10, [%0, 248]" : : "r"(registers) : "x9", "x10", "memory");
    size_t size = top - (char *)registers[31];
    memcpy(stack, (char *)registers[31], size);
    _exit(write(1, registers, sizeof registers) < 0 || write(1, stack, size) < 0);
}

FRAME void handler(int signal) {
    if (sink == 0) dump();
    sink = signal;
}

FRAME void leaf(void) { *(volatile int *)(uintptr_t)sink = 1; }

FRAME void middle(void) {
    leaf();
    sink++;
}

int main(int argc, char **argv) {
    top = (char *)argv;
    signal(SIGSEGV, handler);
    middle();
    return argc;
}
