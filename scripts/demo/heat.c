/* Heat spreading along a rod, for the demo. It is correct unless its argument
   names a bug, which then strikes at step 40:
     skip  rank 2 thinks that it has converged, and leaves the loop alone
     tag   rank 1 sends its edge with the wrong tag */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CELLS = 1000, BUG_STEP = 40, STEPS = 15000, EDGE = 7 };

static double rod[CELLS + 1]; /* rod[0] is the left neighbour's last cell */

static void exchange_edges(int rank, int size, int tag)
{
	if (rank + 1 < size)
		MPI_Send(&rod[CELLS], 1, MPI_DOUBLE, rank + 1, tag, MPI_COMM_WORLD);
	if (rank > 0)
		MPI_Recv(&rod[0], 1, MPI_DOUBLE, rank - 1, EDGE, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static double relax(void)
{
	double change = 0;

	for (int i = 1; i <= CELLS; i++) {
		double flow = (rod[i - 1] - rod[i]) / 2;

		rod[i] += flow;
		change += flow * flow;
	}
	usleep(100000); /* stands for the work of a real solver */
	return change;
}

int main(int argc, char **argv)
{
	const char *bug = argc > 1 ? argv[1] : "";
	int rank, size;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	rod[0] = rank == 0 ? 100 : 0;
	for (int step = 1; step <= STEPS; step++) {
		int wrong_tag = !strcmp(bug, "tag") && rank == 1 && step == BUG_STEP;
		double change, residual;

		exchange_edges(rank, size, wrong_tag ? EDGE + 1 : EDGE);
		change = relax();
		if (!strcmp(bug, "skip") && rank == 2 && step == BUG_STEP) {
			printf("step %d: my cells have converged\n", step);
			fflush(stdout);
			break;
		}
		MPI_Allreduce(&change, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
		if (step % 5 == 0) {
			printf("step %d: residual %.4f\n", step, residual);
			fflush(stdout);
		}
	}
	MPI_Finalize();
	return 0;
}
