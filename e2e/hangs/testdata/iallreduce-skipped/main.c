/* One rank leaves the loop early, and the others wait for a non-blocking reduction. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 100 && !(rank == 1 && step == 5); step++) { /* fault */
        int total;
        MPI_Request request;
        MPI_Iallreduce(&step, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    return 0;
}
