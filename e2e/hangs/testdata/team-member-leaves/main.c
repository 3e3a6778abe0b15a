/* One member frees its team's communicator and finishes, while its partner still reduces on it. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm team;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &team);
    for (int step = 0; step < (rank == 3 ? 5 : 6); step++) { /* fault */
        int total;
        MPI_Allreduce(&step, &total, 1, MPI_INT, MPI_SUM, team);
    }
    MPI_Comm_free(&team);
    MPI_Finalize();
    return 0;
}
