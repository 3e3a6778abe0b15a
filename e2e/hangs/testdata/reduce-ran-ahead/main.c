/* Rank 2 makes itself the root of a reduction that the others send to rank 0. Those that are not a
   root need nothing from it, and run ahead. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int total;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Reduce(&rank, &total, 1, MPI_INT, MPI_SUM, rank == 2 ? 2 : 0, MPI_COMM_WORLD); /* fault */
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
