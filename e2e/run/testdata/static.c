/* A program with no MPI, to be linked statically. It waits for a file named "stop". */
#include <stdio.h>
#include <unistd.h>

int main(void) {
    puts("static");
    fflush(stdout);
    while (access("stop", F_OK) != 0) usleep(50000);
    return 0;
}
