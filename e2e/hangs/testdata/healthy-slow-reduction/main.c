/* Healthy: all ranks are in one matching reduction for 6 s, standing in for a huge transfer. */
#include <mpi.h>
#include <unistd.h>


static void slowly(void *in, void *out, int *count, MPI_Datatype *type) {
    static int calls;
    if (calls++ == 0) sleep(6);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int total;
    MPI_Op op;
    MPI_Op_create(slowly, 1, &op);
    for (double start = MPI_Wtime(), elapsed = 0; elapsed < 12;) {
        MPI_Allreduce(&rank, &total, 1, MPI_INT, op, MPI_COMM_WORLD);
        usleep(100000);
        double mine = MPI_Wtime() - start;
        MPI_Allreduce(&mine, &elapsed, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
