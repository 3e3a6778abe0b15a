/* Things that ordinary programs do, which must come out the same under the probe.
   The first argument picks one. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static char **arguments, **given_environment;

static int checks_writes(void)
{
	for (int line = 0; line < 1000; line++)
		if (puts("a result") < 0 || fflush(stdout))
			return fprintf(stderr, "line %d: %s\n", line, strerror(errno)), 3;
	return 0;
}

static int treats_stdout_as_a_file(void)
{
	struct stat file;
	dprintf(1, "count=?\nbody\ntail");
	int failed = pwrite(1, "1", 1, 6) != 1 || fsync(1) || ftruncate(1, 13) || fstat(1, &file) || lockf(1, F_TLOCK, 0);
	fprintf(stderr, "failed %d, size %ld, at %ld\n", failed, (long)file.st_size, (long)lseek(1, 0, SEEK_CUR));
	return failed;
}

/* Each line is one write of a length that does not divide a page. */
static int writes_lines(void)
{
	char line[700];
	memset(line, arguments[2][0], sizeof line);
	line[sizeof line - 1] = '\n';
	for (int i = 0; i < 5000; i++)
		if (write(1, line, sizeof line) != sizeof line)
			return 1;
	return 0;
}

static int reaps_every_child(void)
{
	if (!fork())
		_exit(0);
	int count = 0;
	while (wait(NULL) > 0)
		count++;
	printf("reaped %d\n", count);
	return 0;
}

/* It is a subreaper before the probe loads, as a rank's wrapper may have made it. */
static int subreaper(void)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	setenv("PMI_RANK", "0", 1);
	return execl(arguments[0], arguments[0], "reaps_every_child", (char *)NULL);
}

static int enters_root(void)
{
	return chroot(arguments[2]) || chdir("/") || execv(arguments[3], arguments + 3);
}

/* As a runtime written in Go does it: no call of the C library's is made. */
static int enters_root_unseen(void)
{
	return chroot(arguments[2]) || chdir("/") || syscall(SYS_execve, arguments[3], arguments + 3, given_environment);
}

int main(int argc, char **argv)
{
	arguments = argv;
	given_environment = argv + argc + 1;
#define HABIT(name) if (!strcmp(argv[1], #name)) return name()
	HABIT(checks_writes);
	HABIT(treats_stdout_as_a_file);
	HABIT(writes_lines);
	HABIT(reaps_every_child);
	HABIT(subreaper);
	HABIT(enters_root);
	HABIT(enters_root_unseen);
	puts("hello");
	return 5;
}
