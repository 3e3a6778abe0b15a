/* Each rank greets on stdout and stderr. With "wait", rank 0 then reads a line
   while the others sleep between looks at a barrier, and all say goodbye. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("hello from %d\n", rank);
    fflush(stdout);
    fprintf(stderr, "complaint from %d\n", rank);
    if (argc > 1 && strcmp(argv[1], "wait") == 0) {
        char line[64];
        MPI_Request barrier;
        if (rank == 0 && !fgets(line, sizeof line, stdin)) MPI_Abort(MPI_COMM_WORLD, 9);
        MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
        for (int done = 0; !done; usleep(20000)) MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
        printf("goodbye from %d\n", rank);
    }
    MPI_Finalize();
    return 0;
}
