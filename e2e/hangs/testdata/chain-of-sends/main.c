/* A pipeline of synchronous sends backs up behind its last stage. */
#include <mpi.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int item = 0; item < 100; item++) {
        int work = item;
        if (rank == 3 && item == 5) pause(); /* injected fault */
        if (rank > 0) MPI_Recv(&work, 1, MPI_INT, rank - 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank < 3) MPI_Ssend(&work, 1, MPI_INT, rank + 1, 1, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
