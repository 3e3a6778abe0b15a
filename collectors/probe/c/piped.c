// Whether what a launcher prints is a log, or data that its user pipes on. Ranks cannot
// tell, as their streams always lead to the launcher, so it tells them in a variable for
// each stream, whose values are identity.Fate's.
#include "rank.h"

#include <sys/stat.h>

#define LOG "log"
#define PIPED "piped"
#define UNSEEN "unseen"

#define SHELLS "sh\0bash\0dash\0zsh\0ksh\0ksh93\0mksh\0csh\0bsd-csh\0tcsh\0fish\0"
// These hand a log on as it is.
#define COPIERS "tee\0cat\0less\0ts\0"

enum { LONGEST_PIPELINE = 8, DEEPEST_FAMILY = 64, PIPELINE_MS = 1000 };

static bool leads_to(const struct text *pipe, long pid, int fd)
{
	return equal(link_at(fd_path(pid, fd).chars).chars, pipe->chars);
}

// is_pipe knows a named one only in this process.
static bool is_pipe(const struct text *target, long pid, int fd)
{
	struct stat info;
	return after_prefix(target->chars, "pipe:") || (pid == sys(getpid) && sys(fstat, fd, &info) == 0 && S_ISFIFO(info.st_mode));
}

// program_of goes by the executable: a script has a name of its own.
static struct text program_of(long pid)
{
	return link_at(proc_path(pid, "exe").chars);
}

static bool is_shell(long pid)
{
	return is_named(program_of(pid).chars, SHELLS);
}

static bool is_busy_shell(long pid)
{
	char state = pid != sys(getpid) && is_shell(pid) ? status_of(pid).state : 0;
	return state == 'R' || state == 'D';
}

static bool is_ours(long pid)
{
	long parent = status_of(pid).parent;
	return parent == sys(getpid) || status_of(parent).parent == sys(getpid);
}

// is_being_built reports whether a shell may have yet to start a reader: the pipe's maker, a
// copy of it, or a copy of the shell that this process was before it ran its last command.
static bool is_being_built(long maker)
{
	struct listing processes;
	long session = sys(getsid, 0);
	bool by_shell = is_shell(maker), busy = is_busy_shell(maker);
	open_listing(&processes, "/proc");
	for (long pid; !busy && (pid = next_number(&processes));)
		busy = sys(getsid, pid) == session && is_busy_shell(pid) && (by_shell || is_ours(pid));
	sys(close, processes.fd);
	return busy;
}

// await_pipeline looks twice, as one look can miss a child whose parent has just gone to sleep.
static void await_pipeline(long maker, int64_t until)
{
	for (int quiet = 0; quiet < 2 && now_ms() < until;)
		if (!(quiet = is_being_built(maker) ? 0 : quiet + 1))
			nap();
}

// reader_of returns a process that has the pipe as its stdin, or 0. A shell is the last
// choice, as it may only be waiting for the reader.
static long reader_of(const struct text *pipe)
{
	struct listing processes;
	long reader = 0;
	open_listing(&processes, "/proc");
	for (long pid; (!reader || is_shell(reader)) && (pid = next_number(&processes));)
		if (leads_to(pipe, pid, 0))
			reader = pid;
	sys(close, processes.fd);
	return reader;
}

// maker_of returns the first ancestor of a writer that does not write to the pipe too.
// It sets outside if that lies beyond `rankwatch run`.
static long maker_of(const struct text *pipe, long pid, const struct claim *claim, bool *outside)
{
	for (int depth = 0; depth < DEEPEST_FAMILY && pid > 0 && (leads_to(pipe, pid, 1) || leads_to(pipe, pid, 2)); depth++) {
		*outside = *outside || equal(program_of(pid).chars, claim->binary.chars);
		pid = status_of(pid).parent;
	}
	return pid;
}

static const char *fate_of(const struct claim *claim, int fd, const char *inherited)
{
	int64_t until = now_ms() + PIPELINE_MS;
	long writer = sys(getpid);
	bool outside = false;
	for (int hops = 0; hops < LONGEST_PIPELINE; hops++, fd = 1) {
		struct text pipe = link_at(fd_path(writer, fd).chars);
		bool is_socket = after_prefix(pipe.chars, "socket:");
		if (!is_socket && !is_pipe(&pipe, writer, fd))
			return LOG;
		long maker = maker_of(&pipe, writer, claim, &outside);
		struct status made_by = status_of(maker);
		if (has_any_prefix(made_by.name, CARRIERS) || is_named(made_by.name, MPIRUNS DAEMONS))
			return *inherited ? inherited : UNSEEN;
		if (is_socket) // as ksh93's pipelines are; /proc does not show the other end
			return is_shell(maker) ? PIPED : LOG;
		await_pipeline(maker, until);
		// With no such reader the maker collects it: as a value, unless it only runs rankwatch.
		if (!(writer = reader_of(&pipe)))
			return outside && !is_shell(maker) ? LOG : PIPED;
		// An exec changes the executable first, and the name a moment later.
		if (!is_named(status_of(writer).name, COPIERS) && !is_named(program_of(writer).chars, COPIERS))
			break;
	}
	return PIPED;
}

// tell_fates says where this process's streams lead. Unless anew, it leaves alone what
// an ancestor has seen.
void tell_fates(struct claim *claim, bool anew)
{
	int fd = 1;
	FOR_EACH(name, "RANKWATCH_STDOUT\0RANKWATCH_STDERR\0") {
		const char *inherited = variable(claim->env, name);
		if (anew || equal(inherited, UNSEEN))
			claim->env = with_variable(claim->env, name, fate_of(claim, fd, inherited));
		fd++;
	}
}
