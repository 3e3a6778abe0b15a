/* Rank 1 waits for either of two neighbours, and neither has anything to send. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) {
        int inbox[2], which;
        MPI_Request requests[2];
        MPI_Irecv(&inbox[0], 1, MPI_INT, 0, 3, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(&inbox[1], 1, MPI_INT, 2, 3, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitany(2, requests, &which, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
