/* Healthy: rank 0's own code runs inside MPI calls, takes its time, and then sends. */
#include <mpi.h>
#include <unistd.h>

static int value;

static int answer_slowly(void) {
    sleep(7);
    return MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
}

static void on_error(MPI_Comm *comm, int *error, ...) { answer_slowly(); }

static int on_delete(MPI_Comm comm, int key, void *attribute, void *extra) { return answer_slowly(); }

int main(int argc, char **argv) {
    int rank, key;
    MPI_Comm copy;
    MPI_Errhandler handler;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    if (rank == 0) {
        MPI_Comm_create_errhandler(on_error, &handler);
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
        MPI_Recv(&value, -1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, NULL);
        MPI_Comm_set_attr(copy, key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
        MPI_Comm_free(&copy);
    } else {
        MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Comm_free(&copy);
        MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    return 0;
}
