/* A rank that has used MPI and printed a line, and then rests until stdin ends. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	int data = 0;
	MPI_Init(&argc, &argv);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Sendrecv_replace(&data, 1, MPI_INT, 0, 1, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	puts("resting");
	fflush(stdout);
	getchar();
	return MPI_Finalize();
}
