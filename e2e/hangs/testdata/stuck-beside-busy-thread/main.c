/* Side threads exchange heartbeats for ever, while the main threads both receive first. */
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>


static MPI_Comm pulse;

static void *beat(void *unused) {
    for (;;) {
        MPI_Barrier(pulse);
        usleep(50000);
    }
    return unused;
}

int main(int argc, char **argv) {
    int rank;
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int value;
    pthread_t thread;
    MPI_Comm_dup(MPI_COMM_WORLD, &pulse);
    pthread_create(&thread, NULL, beat, NULL);
    MPI_Recv(&value, 1, MPI_INT, 1 - rank, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* fault */
    MPI_Finalize();
    return 0;
}
