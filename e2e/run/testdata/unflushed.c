// Leaves a line in stdout's buffer until there is a file named stop.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static void await_stop(void)
{
	while (access("stop", F_OK) != 0)
		usleep(100000);
}

int main(void)
{
	static char buffer[BUFSIZ];
	MPI_Init(NULL, NULL);
	setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
	printf("in the buffer");
	await_stop();
	return MPI_Finalize();
}
