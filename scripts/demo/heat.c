/* Heat spreading along a rod, for the demo. It is correct unless its argument names a fault:
     hang   at step 40, rank 2 thinks that it has converged, and leaves the loop alone
     crash  at step 60, rank 1 writes through a null pointer
     slow   rank 3 has four times the work of the others */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CELLS = 1000, STEPS = 15000, EDGE = 7 };

/* A rank that waits in MPI would spin on a whole core. Open MPI calls this as it waits. */
int sched_yield(void)
{
	return usleep(2000);
}

static double rod[CELLS + 1]; /* rod[0] is the left neighbour's last cell */

static void exchange_edges(int rank, int size)
{
	if (rank + 1 < size)
		MPI_Send(&rod[CELLS], 1, MPI_DOUBLE, rank + 1, EDGE, MPI_COMM_WORLD);
	if (rank > 0)
		MPI_Recv(&rod[0], 1, MPI_DOUBLE, rank - 1, EDGE, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static double relax(int work)
{
	double change = 0;

	for (int i = 1; i <= CELLS; i++) {
		double flow = (rod[i - 1] - rod[i]) / 2;

		rod[i] += flow;
		change += flow * flow;
	}
	usleep(work * 100000); /* stands for the work of a real solver */
	return change;
}

static void save_checkpoint(double *buffer)
{
	*buffer = rod[CELLS];
}

int main(int argc, char **argv)
{
	const char *fault = argc > 1 ? argv[1] : "";
	int rank, size;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	rod[0] = rank == 0 ? 100 : 0;
	for (int step = 1; step <= STEPS; step++) {
		double change, residual;

		exchange_edges(rank, size);
		change = relax(!strcmp(fault, "slow") && rank == 3 ? 4 : 1);
		if (!strcmp(fault, "crash") && rank == 1 && step == 60) {
			printf("step %d: saving a checkpoint\n", step);
			fflush(stdout);
			save_checkpoint(NULL);
		}
		if (!strcmp(fault, "hang") && rank == 2 && step == 40) {
			printf("step %d: my cells have converged\n", step);
			fflush(stdout);
			break;
		}
		MPI_Allreduce(&change, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
		if (step % 5 == 0) {
			printf("step %d of %d: residual %.4f\n", step, STEPS, residual);
			fflush(stdout);
		}
	}
	MPI_Finalize();
	return 0;
}
