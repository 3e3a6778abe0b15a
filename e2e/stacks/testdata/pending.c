/* Rank 0 waits for a message that never comes, with a line still in its stdio
   buffer. Rank 1 has a large send open under another tag, and sleeps. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static char message[1 << 20];

static void await_halo(void) {
    printf("about to wait for the halo \033[31m");
    MPI_Recv(message, 800, MPI_CHAR, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    static char buffer[4096];
    MPI_Request request;
    int rank;
    MPI_Init(&argc, &argv);
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer); /* MPICH turns buffering off */
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) await_halo();
    MPI_Isend(message, sizeof message, MPI_CHAR, 0, 8, MPI_COMM_WORLD, &request);
    for (;;) pause();
}
