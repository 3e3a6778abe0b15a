/* Two coupled models talk over an intercommunicator, and their second ranks both receive first. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int value = 0;
    MPI_Comm model, coupler;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &model);
    MPI_Intercomm_create(model, 0, MPI_COMM_WORLD, rank < 2 ? 2 : 0, 9, &coupler);
    MPI_Barrier(coupler);
    if (rank % 2 == 1) { /* fault */
        MPI_Recv(&value, 1, MPI_INT, 1, 4, coupler, MPI_STATUS_IGNORE);
        MPI_Send(&value, 1, MPI_INT, 1, 4, coupler);
    }
    MPI_Barrier(model);
    MPI_Finalize();
    return 0;
}
