/* usage: dies HOW RANK STEP [FILE]. Steps take 50 ms. With a file, the rank first waits until that exists. Ranks that are "alone" have no peers. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void grow(void) {
    for (;; usleep(100000)) memset(malloc(8 << 20), 1, 8 << 20);
}

static void die(const char *how, int rank) {
    fprintf(stderr, "last words of rank %d\n", rank);
    if (!strcmp(how, "segfault")) *(volatile int *)0 = rank;
    if (!strcmp(how, "abort")) MPI_Abort(MPI_COMM_WORLD, 17);
    if (!strcmp(how, "kill")) raise(SIGKILL);
    if (!strcmp(how, "error")) MPI_Send(&rank, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    if (!strcmp(how, "exit")) exit(3);
    if (!strcmp(how, "quit")) exit(0);
    if (!strcmp(how, "memory")) grow();
}

int main(int argc, char **argv) {
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0;; step++) {
        if (rank == 0) printf("step %d\n", step), fflush(stdout);
        usleep(50000);
        if (rank == atoi(argv[2]) && step >= atoi(argv[3]) && (argc < 5 || access(argv[4], F_OK) == 0)) die(argv[1], rank);
        MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, strcmp(argv[1], "alone") ? MPI_COMM_WORLD : MPI_COMM_SELF);
    }
}
