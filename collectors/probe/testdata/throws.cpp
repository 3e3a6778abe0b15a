// Leaves an MPI call by an exception, then waits for a message that never comes.
#include <mpi.h>

static void raise(MPI_Comm *, int *error, ...) { throw *error; }

int main()
{
	int data = 0;
	MPI_Errhandler handler;
	MPI_Init(nullptr, nullptr);
	MPI_Comm_create_errhandler(raise, &handler);
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
	try {
		MPI_Send(&data, 1, MPI_INT, 77, 0, MPI_COMM_WORLD);
	} catch (int) {
	}
	MPI_Probe(0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
