/* A program with no MPI, which reports what it can see of the probe. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void)
{
	int descriptors = 0;
	for (int fd = 3; fd < 256; fd++)
		descriptors += fcntl(fd, F_GETFD) >= 0;
	sigset_t blocked;
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	printf("descriptors %d, children %d, blocked %d", descriptors, waitpid(-1, NULL, __WALL) != -1 || errno != ECHILD,
	       !sigisemptyset(&blocked));
#ifndef STATIC
	printf(", loader error %d", dlerror() != NULL);
	printf(", MPI %d", dlsym(RTLD_DEFAULT, "MPI_Init") || dlsym(RTLD_DEFAULT, "mpi_init_"));
#endif
	return 4;
}
