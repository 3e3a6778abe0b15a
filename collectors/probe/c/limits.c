// Whether the job's limits leave room for our processes. They count against the
// same limits as the job's own, and a job that they would crowd runs unwatched.
#include "rank.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { COLLECTOR_DATA_MIB = 512 };

// Where a scheduler adds up the address space of all of a job's processes, the
// collector's must be a small part of the limit.
enum { SUMMED_SHARE = 16 };

static uint64_t limit_of(int resource)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
	sys(prlimit64, 0, resource, NULL, &limit);
	return limit.rlim_cur;
}

static uint64_t number_in(const char *path, const char *label)
{
	char text[128];
	read_file(path, text, sizeof text);
	return number_after(text, label);
}

static uint64_t users_tasks(void)
{
	uint64_t count = 0;
	long user = sys(getuid);
	struct listing processes;
	open_listing(&processes, "/proc");
	for (long pid; (pid = next_number(&processes));) {
		struct stat tasks; // it has a link for each thread, and two more
		if (sys(newfstatat, AT_FDCWD, proc_path(pid, "task").chars, &tasks, 0) == 0 && tasks.st_uid == user)
			count += tasks.st_nlink - 2;
	}
	sys(close, processes.fd);
	return count;
}

// Counting is costly, and the machine's total mostly settles it.
static bool crowds_user(uint64_t limit)
{
	return limit != RLIM_INFINITY && limit < number_in("/proc/loadavg", "/") + SPARE_TASKS && limit < users_tasks() + SPARE_TASKS;
}

static uint64_t number_of_cgroup(struct text folder, const char *file)
{
	append(&folder, file);
	return number_in(folder.chars, "");
}

// crowded_cgroup returns the limit of one that has too few tasks left, or 0.
static uint64_t crowded_cgroup(void)
{
	char groups[2048];
	read_file("/proc/self/cgroup", groups, sizeof groups);
	const char *first = after_text(groups, ":pids:"), *path = first ? first : after_text(groups, "0::");
	struct text folder = {0};
	append(&folder, first ? "/sys/fs/cgroup/pids" : "/sys/fs/cgroup");
	for (; path && *path && folder.size < sizeof folder.chars - 1; folder.chars[folder.size++] = *path++) {
		uint64_t limit = *path == '/' || *path == '\n' ? number_of_cgroup(folder, "/pids.max") : 0;
		if (limit && limit < number_of_cgroup(folder, "/pids.current") + SPARE_TASKS)
			return limit;
		if (*path == '\n')
			break;
	}
	return 0;
}

// Open Cluster Scheduler holds the sum to h_vmem. It is known by its accounting file.
static bool sums_address_space(char **env)
{
	struct text path = {0};
	append(&path, variable(env, "SGE_ROOT"));
	append(&path, "/");
	append(&path, variable(env, "SGE_CELL"));
	append(&path, "/common/accounting.jsonl");
	return *variable(env, "JOB_ID") && is_there(path.chars);
}

static struct text shortage(const char *limit, uint64_t value, const char *unit, uint64_t needed, const char *how)
{
	struct text text = {0};
	append(&text, limit);
	append(&text, " is ");
	append_number(&text, value);
	append(&text, unit);
	append(&text, ", and rankwatch needs ");
	append_number(&text, needed);
	append(&text, unit);
	append(&text, how);
	return text;
}

// task_shortage and lack_of_room return the reason, or an empty text if there is room.
struct text task_shortage(void)
{
	uint64_t limit = limit_of(RLIMIT_NPROC);
	if (crowds_user(limit))
		return shortage("the limit on processes and threads (ulimit -u)", limit, "", SPARE_TASKS, " of them to be spare");
	return (struct text){0};
}

struct text lack_of_room(char **env)
{
	uint64_t space = limit_of(RLIMIT_AS) >> 20, data = limit_of(RLIMIT_DATA) >> 20, needed = COLLECTOR_MIB, tasks;
	if (space < needed * SUMMED_SHARE && sums_address_space(env))
		needed *= SUMMED_SHARE;
	if (space < needed)
		return shortage("the limit on address space (ulimit -v, or h_vmem)", space, " MiB", needed, "");
	if (data < COLLECTOR_DATA_MIB)
		return shortage("the limit on data (ulimit -d, or h_data)", data, " MiB", COLLECTOR_DATA_MIB, "");
	if ((tasks = crowded_cgroup()))
		return shortage("the cgroup's limit on processes and threads (pids.max)", tasks, "", SPARE_TASKS, " of them to be spare");
	return task_shortage();
}

// run_helper waits for a program. The exec makes a child's end raise SIGCHLD, so it is a grandchild.
void run_helper(const char **argv, char **env)
{
	if (!fork_orphanage())
		return;
	sys(rt_sigaction, SIGCHLD, (uint64_t[4]){0}, NULL, 8); // or the process's own handler would run here
	long helper = sys(clone, SIGCHLD);
	if (helper == 0) {
		detach_streams(3);
		set_signal_mask(0);
		sys(execve, argv[0], argv, with_variable(env, "LD_PRELOAD", NULL));
	}
	wait_for(helper);
	quit(0);
}

// say_unwatched has the site's hook tell the server, and with no hook tells the
// user. It waits, so that the hook's processes have gone before the job needs their room.
void say_unwatched(char **env, const char *reason)
{
	const char *argv[] = {variable(env, "RANKWATCH_HOOK"), "--unwatched", reason, NULL};
	if (!*argv[0] || !is_there(argv[0])) {
		struct text line = {0};
		append(&line, "rankwatch: the job runs unwatched: ");
		append(&line, reason);
		append(&line, "\n");
		if (*variable(env, "RANKWATCH_KEY"))
			sys(write, 2, line.chars, line.size);
		return;
	}
	run_helper(argv, env);
}
