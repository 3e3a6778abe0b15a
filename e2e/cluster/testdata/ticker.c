/* A healthy job that is light on the CPU. It counts until the file that its
 * argument names exists, and then every rank prints where it is. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	char host[64] = "";
	int rank, stop = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	for (int tick = 0; !stop; tick++) {
		int seen = access(argv[1], F_OK) == 0;

		printf("rank %d tick %d\n", rank, tick);
		fflush(stdout);
		usleep(200000);
		MPI_Allreduce(&seen, &stop, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
	}
	gethostname(host, sizeof host - 1);
	printf("rank %d done on %s pid %d\n", rank, host, (int)getpid());
	fflush(stdout);
	MPI_Finalize();
	return 0;
}
