/* Injected fault: a clean-up callback parks rank 1 inside MPI_Finalize. */
#include <mpi.h>
#include <unistd.h>


static int park(MPI_Comm comm, int key, void *value, void *state) {
    for (;;) pause();
    return MPI_SUCCESS;
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, park, &key, NULL);
    if (rank == 1) MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
