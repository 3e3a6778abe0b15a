/* Rank 0 collects one result from each worker with MPI_ANY_SOURCE, and one worker leaves its out. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 100; round++) {
        int result = rank;
        for (int i = 1; rank == 0 && i < 4; i++)
            MPI_Recv(&result, 1, MPI_INT, MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank != 0 && !(rank == 2 && round == 5)) /* fault */
            MPI_Send(&result, 1, MPI_INT, 0, 7, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
