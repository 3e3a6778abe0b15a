/* Each rank prints numbered lines until there is a file named "stop", then
   "end", and the job exits with 0. Ranks hardly talk and mostly sleep, so that
   many such jobs can share two cores, and a cut network does not hold them up.

   While there is a file named "flood", rank 0 prints at full speed, up to the
   number of lines given as the argument. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int exists(const char *name) { return access(name, F_OK) == 0; }

/* The noise keeps the lines from being compressed to nothing. */
static void print_line(int rank, uint64_t line) {
    uint64_t noise = line * 0x9e3779b97f4a7c15u;
    printf("rank %d line %lu %016lx\n", rank, line, noise ^ (noise >> 29));
}

int main(int argc, char **argv) {
    long flood = argc > 1 ? atol(argv[1]) : 0;
    static char buffer[1 << 16];
    uint64_t line = 0;
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer); /* MPICH turns buffering off */
    while (!exists("stop")) {
        if (rank == 0 && exists("flood"))
            for (; flood > 0; flood--) print_line(rank, line++);
        print_line(rank, line++);
        fflush(stdout);
        MPI_Barrier(MPI_COMM_SELF);
        usleep(50000);
    }
    printf("rank %d end %lu\n", rank, line);
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
