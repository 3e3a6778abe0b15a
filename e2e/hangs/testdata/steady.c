/* Reduces and prints for ever. The rank named by the argument, if any, is the slow one. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, total;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int slow = argc > 1 && atoi(argv[1]) == rank;
    for (int step = 0;; step++) {
        usleep(slow ? 730000 : 30000);
        MPI_Allreduce(&step, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        printf("rank %d step %d\n", rank, step);
        fflush(stdout);
    }
}
