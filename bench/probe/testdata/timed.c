/* The yardstick: wrappers that read the clock twice, as profilers do. */
#include "calls.h"

#include <time.h>

long total_ns;

#define DEFINE(name, parameters, arguments) \
	int (*bare_##name) parameters; \
	int timed_##name parameters \
	{ \
		struct timespec start, end; \
		clock_gettime(CLOCK_MONOTONIC, &start); \
		int error = bare_##name arguments; \
		clock_gettime(CLOCK_MONOTONIC, &end); \
		total_ns += (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec; \
		return error; \
	}
CALLS(DEFINE)
