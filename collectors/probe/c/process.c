// What the kernel says about other processes.
#include "rank.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

struct text proc_path(long pid, const char *name)
{
	struct text path = {0};
	append(&path, "/proc/");
	append_number(&path, pid);
	append(&path, "/");
	append(&path, name);
	return path;
}

struct text fd_path(long pid, int fd)
{
	struct text path = proc_path(pid, "fd/");
	append_number(&path, fd);
	return path;
}

// link_at does not touch the file, so a hung file system cannot block it.
struct text link_at(const char *path)
{
	struct text target = {0};
	sys(readlinkat, AT_FDCWD, path, target.chars, sizeof target.chars - 1);
	return target;
}

// pid_space names the namespace of this process's pid. It is 0 if /proc is
// another's, and so would say what is false of the pids that we know.
uint64_t pid_space(void)
{
	char self[24] = {0};
	struct stat space = {.st_ino = 1}; // for a kernel that has no namespaces
	sys(readlinkat, AT_FDCWD, "/proc/self", self, sizeof self - 1);
	sys(newfstatat, AT_FDCWD, "/proc/self/ns/pid", &space, 0);
	return (long)parse_number(self) == sys(getpid) ? space.st_ino : 0;
}

struct status status_of(long pid)
{
	struct text path = proc_path(pid, "");
	if (pid == sys(getpid)) { // qemu-user makes up the process's own file, but not its thread's
		append(&path, "task/");
		append_number(&path, pid);
		append(&path, "/");
	}
	append(&path, "stat");
	char line[1200];
	size_t at = read_file(path.chars, line, sizeof line);

	// The name, field 2, may hold anything, so count from its closing bracket.
	while (at > 0 && line[at] != ')')
		at--;
	struct status status = {0};
	for (size_t from = 0, size = 0; from < at && size < sizeof status.name - 1; from++)
		if (size > 0 || (from > 0 && line[from - 1] == '('))
			status.name[size++] = line[from];
	for (int field = 2; line[at]; at++) {
		if (line[at] != ' ')
			continue;
		const char *value = &line[at + 1];
		field++;
		if (field == 3)
			status.state = *value;
		else if (field == 4)
			status.parent = parse_number(value);
		else if (field == 9)
			status.exiting = parse_number(value) & 4 /* PF_EXITING */;
		else if (field == 20)
			status.threads = parse_number(value);
		else if (field == 22)
			status.start = parse_number(value);
		else if (field == 31)
			status.killed = parse_number(value) & 256 /* a SIGKILL is pending */;
		else if (field == 52)
			status.wait_status = parse_number(value);
	}
	return status;
}

struct process identify(long pid)
{
	return (struct process){.pid = pid, .start = status_of(pid).start};
}

bool is_alive(struct process process)
{
	struct status status = status_of(process.pid);
	if (!status.state || status.start != process.start)
		return false;
	// A process whose first thread has ended looks like a zombie.
	return (status.state != 'Z' && status.state != 'X') || status.threads > 1;
}

bool is_self(struct process process)
{
	return process.pid == sys(getpid);
}

// wake_if_stopped continues a helper that it finds stopped several times running.
// A job that is suspended whole stops the caller too, so this counts checks, not time.
void wake_if_stopped(int *checks, long pid)
{
	*checks = pid > 0 && status_of(pid).state == 'T' ? *checks + 1 : 0;
	if (*checks >= STOPPED_CHECKS)
		sys(kill, pid, SIGCONT);
}

static uint32_t exit_code(int wait_status)
{
	if (WIFSIGNALED(wait_status))
		return EXIT_SIGNAL | WTERMSIG(wait_status);
	return EXIT_STATUS | WEXITSTATUS(wait_status);
}

// how_it_ended finds the status of a process that is not our child. /proc has it
// until the parent has waited, and from Linux 6.15 a pidfd has it afterwards.
uint32_t how_it_ended(struct process process, int pidfd)
{
	// A zombie's 0 may also mean that we are not allowed to know.
	struct status status = status_of(process.pid);
	if (status.state == 'Z' && status.start == process.start && status.wait_status)
		return exit_code(status.wait_status);

	enum { INFO_EXIT = 1 << 3 };
	struct {
		uint64_t mask, cgroup;
		uint32_t ids[11];
		int32_t wait_status;
	} info = {.mask = INFO_EXIT};
	if (sys(ioctl, pidfd, _IOWR(0xff, 11, info), &info) == 0 && (info.mask & INFO_EXIT))
		return exit_code(info.wait_status);
	return status.state == 'Z' && status.start == process.start ? EXIT_STATUS : EXIT_UNKNOWN;
}
