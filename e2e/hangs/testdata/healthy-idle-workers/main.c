/* Healthy: there is work for only one worker, and the others wait 12 s to be told to stop. */
#include <mpi.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int more = 1;
    if (rank == 0) {
        for (double end = MPI_Wtime() + 12; more;) {
            more = MPI_Wtime() < end;
            MPI_Send(&more, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
            MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        MPI_Send(&more, 1, MPI_INT, 2, 0, MPI_COMM_WORLD);
    }
    while (more && (rank == 1 || rank == 2)) {
        MPI_Recv(&more, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        usleep(200000);
        if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
