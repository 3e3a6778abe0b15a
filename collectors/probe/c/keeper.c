// Keeping one collector running for the job on this node. The collector locks
// byte 0 of the lock file. The forwarder that locks byte 1 is the keeper: it
// alone starts a collector, or wakes a stopped one.
#include "rank.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { COLLECTOR_BYTE, KEEPER_BYTE };
enum { COLLECTORS_LOCK_FD = 3 };
enum { FIRST_BACKOFF_MS = 500, MAX_BACKOFF_MS = 30000 };

static bool become_keeper(struct keeper *keeper)
{
	struct flock lock = {.l_type = F_WRLCK, .l_start = KEEPER_BYTE, .l_len = 1};
	return sys(fcntl, keeper->lock, F_SETLK, &lock) == 0;
}

// collector_pid is -1 if there is none, and 0 if it is in another pid namespace.
static long collector_pid(struct keeper *keeper)
{
	struct flock lock = {.l_type = F_WRLCK, .l_start = COLLECTOR_BYTE, .l_len = 1};
	if (sys(fcntl, keeper->lock, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
		return -1;
	return lock.l_pid;
}

// open_lock follows the file, which a collector removes as it leaves. It makes the
// file again only if a collector may be started now, since nothing else would remove it.
//
// Once the page has no name, the lock is kept with none too: the job may be killed
// at any moment, and a folder made now would stay. Pages lose their names first.
static bool open_lock(struct keeper *keeper, bool may_start)
{
	if (has_name(keeper->lock) || !has_name(FD_PAGE))
		return keeper->lock >= 0;
	sys(close, keeper->lock);
	struct text path = {0};
	append(&path, variable(keeper->env, "RANKWATCH_DIR"));
	bool usable = !may_start || make_folder(path.chars);
	append(&path, "/collector.lock");
	keeper->lock = usable && !path.cut ? open_file(path.chars, O_RDWR | O_NOFOLLOW | (may_start ? O_CREAT : 0)) : -1;
	return keeper->lock >= 0;
}

// start_collector hands the lock file on, unless lock is negative.
static long start_collector(char **env, int lock)
{
	long child = sys(clone, SIGCHLD);
	if (child != 0)
		return child;
	sys(setsid);
	unbind();
	sys(chdir, "/");
	sys(close, COLLECTORS_LOCK_FD);
	sys(dup3, lock, COLLECTORS_LOCK_FD, 0);
	detach_streams(COLLECTORS_LOCK_FD + 1);
	set_signal_mask(0);
	const char *argv[] = {variable(env, "RANKWATCH_BIN"), "collect", NULL};
	sys(execve, argv[0], argv, env);
	quit(127);
}

bool can_start_collector(const struct claim *claim)
{
	return sys(faccessat, AT_FDCWD, claim->binary.chars, 1 /* X_OK */) == 0;
}

// begin_keeping opens the lock at once, so that a relay has it too if it must take over.
void begin_keeping(struct keeper *keeper, char **env)
{
	*keeper = (struct keeper){.env = env, .lock = -1};
	if (*variable(env, "RANKWATCH_BIN"))
		open_lock(keeper, true);
}

// keep_collector is called each second, and a last time as the forwarder leaves.
void keep_collector(struct keeper *keeper, bool last_chance)
{
	if (keeper->child > 0 && sys(wait4, keeper->child, NULL, WNOHANG) != 0)
		keeper->child = 0;
	int64_t now = now_ms();
	bool may_start = keeper->child <= 0 && (now >= keeper->not_before || last_chance);
	if (!*variable(keeper->env, "RANKWATCH_BIN") || !open_lock(keeper, may_start) || !become_keeper(keeper))
		return;
	long pid = collector_pid(keeper);
	if (pid >= 0) {
		if (last_chance)
			keeper->stopped_checks = STOPPED_CHECKS;
		wake_if_stopped(&keeper->stopped_checks, pid);
		if (now > keeper->not_before + MAX_BACKOFF_MS)
			keeper->backoff = 0;
		return;
	}
	if (!may_start)
		return;
	keeper->child = start_collector(keeper->env, has_name(keeper->lock) ? -1 : keeper->lock);
	keeper->backoff = keeper->backoff ? keeper->backoff * 2 : FIRST_BACKOFF_MS;
	if (keeper->backoff > MAX_BACKOFF_MS)
		keeper->backoff = MAX_BACKOFF_MS;
	keeper->not_before = now + keeper->backoff;
}

// SIGWINCH harms no other process that might have come by the pid.
void wake_collector(struct keeper *keeper)
{
	long pid = collector_pid(keeper);
	if (pid > 0)
		sys(kill, pid, SIGWINCH);
}

// start_collector_once is for a launcher's daemon, which has no forwarder. If a
// collector runs already, the new one finds the lock taken and leaves.
void start_collector_once(struct claim *claim)
{
	if (can_start_collector(claim) && fork_orphanage()) {
		start_collector(with_variable(claim->env, "LD_PRELOAD", NULL), -1);
		quit(0);
	}
}
