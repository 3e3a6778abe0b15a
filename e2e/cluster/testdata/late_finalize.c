/* A correct program whose last rank comes to MPI_Finalize late. That is what
 * makes MPICH 4.0 on UCX over TCP hang there (pmodels/mpich#6596). */
#include <mpi.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int rank, size, out[64] = {0}, in[64];

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD);
	usleep(100000 * rank);
	MPI_Finalize();
	return 0;
}
