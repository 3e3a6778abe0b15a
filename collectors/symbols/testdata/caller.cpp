// Prints the address that a call returns to, and waits for stdin to close.
#include <cstdio>

extern "C" __attribute__((noinline)) void report() {
    std::printf("%lu\n", (unsigned long)__builtin_return_address(0));
    std::fflush(stdout);
    std::getchar();
}

namespace solver {
template <class T> struct Grid {
    __attribute__((noinline, noclone)) int exchange(T value) {
        report();
        return value;
    }
};
} // namespace solver

int main(int count, char **) { return solver::Grid<int>().exchange(count); }
