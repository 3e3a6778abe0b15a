/* Ranks that leave the cores to the collector. They make a call twice a second
   while there is no file "still", then wait outside MPI for a file "stop". */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    puts("ready");
    fflush(stdout);
    for (; access("still", F_OK) != 0; usleep(500000)) MPI_Barrier(MPI_COMM_SELF);
    while (access("stop", F_OK) != 0) sleep(1);
    MPI_Finalize();
    return 0;
}
