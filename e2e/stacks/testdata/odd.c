/* Every rank is in the same MPI_Allreduce, but rank 1 spins for good in the
   reduction's own function. Counters cannot tell it from the others. */
#include <mpi.h>
#include <stdlib.h>

static int rank;

static void combine(void *in, void *out, int *count, MPI_Datatype *type) {
    (void)in, (void)out, (void)count, (void)type;
    while (rank == 1) continue;
}

int main(int argc, char **argv) {
    int mine = 1, all;
    MPI_Op op;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Op_create(combine, 1, &op);
    MPI_Allreduce(&mine, &all, 1, MPI_INT, op, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    abort();
}
