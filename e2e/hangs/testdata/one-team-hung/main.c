/* Two independent teams: the first reduces on and on, while the second deadlocks. */
#include <mpi.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm team;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &team);
    for (int step = 0;; step++) {
        int total;
        usleep(100000);
        if (rank == 3 && step == 5) /* fault */
            MPI_Recv(&total, 1, MPI_INT, 0, 8, team, MPI_STATUS_IGNORE);
        MPI_Allreduce(&step, &total, 1, MPI_INT, MPI_SUM, team);
    }
    MPI_Finalize();
    return 0;
}
