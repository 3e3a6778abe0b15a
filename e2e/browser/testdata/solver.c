/* A solver that runs until it is told to hang. While the file named by its
 * argument exists, rank 2 waits for it to go away and leaves the others in
 * MPI_Allreduce. The fault is injected. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

/* Open MPI yields while it polls. Sleeping instead leaves the cores to the browser. */
int sched_yield(void) { return usleep(5000); }

static void read_mesh(const char *lock) {
    if (access(lock, F_OK) != 0) return;
    printf("waiting for the lock on the mesh"); /* no newline, so it stays in the buffer */
    while (access(lock, F_OK) == 0) usleep(500000);
    printf("\n");
}

static double residual(double local) {
    double sum;
    MPI_Allreduce(&local, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

int main(int argc, char **argv) {
    int rank, size;
    double halo[100];
    MPI_Request request;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    printf("rank %d of %d is up\n", rank, size);
    if (argc > 2 && rank == 1) fprintf(stderr, "%s\n", argv[2]);
    if (rank == 0) MPI_Irecv(halo, 100, MPI_DOUBLE, 2, 7, MPI_COMM_WORLD, &request);

    for (int step = 1;; step++) {
        usleep(200000);
        if (rank == 2) read_mesh(argv[1]);
        printf("step %d: mesh read\n", step);
        residual(1.0 / step);
    }
}
