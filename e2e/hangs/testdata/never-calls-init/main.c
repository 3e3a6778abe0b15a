/* Injected fault: rank 2 blocks before MPI_Init, as on a licence server that does not answer. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    const char *id = getenv("OMPI_COMM_WORLD_RANK");
    if (atoi(id ? id : getenv("PMI_RANK")) == 2) pause();
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
