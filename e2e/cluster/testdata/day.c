/* Healthy programs that look hung for a while. usage: day KIND SECONDS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int rank, seconds;
static time_t end;

static int goes_on(void)
{
	return time(NULL) < end;
}

static void compute(long rounds)
{
	for (volatile long i = 0; i < rounds; i++)
		;
}

static void compute_to_the_end(void)
{
	while (goes_on())
		compute(100000);
}

static int all_go_on(void)
{
	int all = goes_on();
	MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
	return all;
}

static void serial_phase(void)
{
	if (rank == 0)
		compute_to_the_end();
}

static void all_compute(void)
{
	compute_to_the_end();
}

static void timed_sleep(void)
{
	if (rank == 0)
		sleep(seconds);
}

static void child_computes(void)
{
	char command[80];
	snprintf(command, sizeof command, "timeout %d nice sh -c 'while :; do :; done'; true", seconds);
	if (rank == 0 && system(command))
		abort();
}

static void waits_for_input_file(void)
{
	while (rank == 0 && access("no-such-input", F_OK) && goes_on())
		sleep(2);
}

static void slow_pipe(void)
{
	char command[80];
	snprintf(command, sizeof command, "for i in $(seq %d); do sleep 1; echo data; done", seconds);
	FILE *download = rank == 0 ? popen(command, "r") : NULL;
	while (download && fgets(command, sizeof command, download))
		;
}

static void checkpoint(void)
{
	static char block[1 << 16];
	FILE *file = rank == 0 ? tmpfile() : NULL;
	for (; file && goes_on(); usleep(200000))
		fwrite(block, sizeof block, 1, file);
}

static void buffered_steps(void)
{
	setvbuf(stdout, NULL, _IOFBF, 1 << 16);
	for (int step = 1; all_go_on(); step++, usleep(300000))
		if (rank == 0)
			printf("step %d of 1000\n", step);
}

static void steps_then_analysis(void)
{
	for (int step = 1; all_go_on(); step++, usleep(200000))
		if (rank == 0 && step <= 10)
			printf("step %d\n", step), fflush(stdout);
}

static void overlap(void)
{
	MPI_Request request;
	int value = 0, done = 0;
	if (rank == 0) {
		compute_to_the_end();
		MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
		return;
	}
	MPI_Irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
	for (; !done; compute(1000000))
		MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void shared_counter(void)
{
	int *next, one = 1, task;
	MPI_Win window;
	MPI_Win_allocate(sizeof *next, sizeof *next, MPI_INFO_NULL, MPI_COMM_WORLD, &next, &window);
	for (; goes_on(); usleep(50000)) {
		MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
		MPI_Fetch_and_op(&one, &task, MPI_INT, rank, 0, MPI_SUM, window);
		MPI_Win_unlock(rank, window);
	}
	MPI_Win_free(&window);
}

static void after_finalize(void)
{
	serial_phase();
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	seconds = atoi(argv[2]);
	end = time(NULL) + seconds;
	int known = 0;
#define KIND(name) if (!strcmp(argv[1], #name)) known = 1, name()
	KIND(serial_phase);
	KIND(all_compute);
	KIND(timed_sleep);
	KIND(child_computes);
	KIND(waits_for_input_file);
	KIND(slow_pipe);
	KIND(checkpoint);
	KIND(buffered_steps);
	KIND(steps_then_analysis);
	KIND(overlap);
	KIND(shared_counter);
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Finalize();
	KIND(after_finalize);
	return !known;
}
