/* Healthy: a side thread of each rank waits for a stop message, while the main threads reduce. */
#include <mpi.h>
#include <pthread.h>
#include <unistd.h>


static void *await_stop(void *unused) {
    MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

int main(int argc, char **argv) {
    int rank;
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pthread_t thread;
    pthread_create(&thread, NULL, await_stop, NULL);
    for (double start = MPI_Wtime(), elapsed = 0; elapsed < 12;) {
        usleep(100000);
        double mine = MPI_Wtime() - start;
        MPI_Allreduce(&mine, &elapsed, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    MPI_Send(NULL, 0, MPI_INT, 1 - rank, 99, MPI_COMM_WORLD);
    pthread_join(thread, NULL);
    MPI_Finalize();
    return 0;
}
