/* Times calls in one rank, where they are fastest: bare, through the probe and
   through the yardstick, taking turns in short rounds. For each pattern it prints
   the median nanoseconds of a bare call, and what each wrapper adds to one. */
#define _GNU_SOURCE
#include "calls.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 1001, REPEATS = 1000 };

#define WORLD MPI_COMM_WORLD
static int in, out, flag, which;
static MPI_Request requests[2], unmatched[4];

#define BCAST(way) way##Bcast(&in, 1, MPI_INT, 0, WORLD)
#define ALLREDUCE(way) way##Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, WORLD)
#define IRECV_SEND_WAIT(way) \
	way##Irecv(&in, 1, MPI_INT, 0, 1, WORLD, requests); \
	way##Send(&out, 1, MPI_INT, 0, 1, WORLD); \
	way##Wait(requests, MPI_STATUS_IGNORE)
#define IRECV_ISEND_WAITALL(way) \
	way##Irecv(&in, 1, MPI_INT, 0, 1, WORLD, &requests[0]); \
	way##Isend(&out, 1, MPI_INT, 0, 1, WORLD, &requests[1]); \
	way##Waitall(2, requests, MPI_STATUSES_IGNORE)
#define FAILED_TEST(way) way##Test(unmatched, &flag, MPI_STATUS_IGNORE)
#define FAILED_TESTANY(way) way##Testany(4, unmatched, &which, &flag, MPI_STATUS_IGNORE)
#define FAILED_IPROBE(way) way##Iprobe(0, 3, WORLD, &flag, MPI_STATUS_IGNORE)

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

static int by_size(const void *a, const void *b)
{
	return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static double median(double *times, int calls)
{
	qsort(times, ROUNDS, sizeof *times, by_size);
	return times[ROUNDS / 2] / REPEATS / calls;
}

#define TIME(code) ({ \
	double start = now(); \
	for (int i = 0; i < REPEATS; i++) { \
		code; \
	} \
	now() - start; \
})

#define COMPARE(name, pattern, calls) do { \
	static double bare[ROUNDS], probe[ROUNDS], timed[ROUNDS]; \
	for (int round = 0; round < ROUNDS; round++) { \
		bare[round] = TIME(pattern(bare_)); \
		probe[round] = TIME(pattern(MPI_)) - bare[round]; \
		timed[round] = TIME(pattern(timed_)) - bare[round]; \
	} \
	printf("%s %f %f %f\n", name, median(bare, calls), median(probe, calls), median(timed, calls)); \
} while (0)

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
#define FIND(name, parameters, arguments) bare_##name = dlsym(RTLD_DEFAULT, "MPI_" #name);
	CALLS(FIND)
	COMPARE("Bcast", BCAST, 1);
	COMPARE("Allreduce", ALLREDUCE, 1);
	COMPARE("Irecv+Send+Wait", IRECV_SEND_WAIT, 3);
	COMPARE("Irecv+Isend+Waitall", IRECV_ISEND_WAITALL, 3);
	for (int i = 0; i < 4; i++)
		MPI_Irecv(&in, 1, MPI_INT, 0, 2, WORLD, &unmatched[i]);
	COMPARE("Test", FAILED_TEST, 1);
	COMPARE("Testany", FAILED_TESTANY, 1);
	COMPARE("Iprobe", FAILED_IPROBE, 1);
	for (int i = 0; i < 4; i++)
		MPI_Send(&out, 1, MPI_INT, 0, 2, WORLD);
	MPI_Waitall(4, unmatched, MPI_STATUSES_IGNORE);
	return MPI_Finalize();
}
