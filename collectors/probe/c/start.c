// The ways in and out. Preloaded, the library starts in its constructor. It is
// also an executable that needs no loader: the forwarder, and `rankwatch exec`.
#include "libc.h"

struct claim own_claim;
const char *own_library;
static bool switched_on;

static void (*next_exit)(int);
static exec_function next_execve, next_execvpe;
static int (*next_kill)(int, int), (*next_killpg)(int, int), (*next_raise)(int);
static long (*next_write)(int, const void *, size_t);

// at_exit is registered before the program's handlers and the libraries'
// destructors, so it runs after them. Only stdio's flush is later, and
// fcloseall is that flush.
static void at_exit(int status, void *unused)
{
	(void)unused;
	collect_after_failure(&own_claim, environ, status & 0xff);
	if (!own_claim.page || !(is_self(own_claim.page->header.holder) || is_self(own_claim.page->header.claimer)))
		return;
	fcloseall();
	end_claim(&own_claim, status);
}

// Another C library does not tell the status, which the forwarder then finds out.
static void at_plain_exit(void *unused)
{
	(void)unused;
	if (own_claim.page && is_self(own_claim.page->header.claimer) && fflush(NULL) == 0)
		drain(own_claim.page, 0);
}

EXPORT _Noreturn void _exit(int status)
{
	collect_after_failure(&own_claim, &environ ? environ : NULL, status & 0xff);
	if (own_claim.page)
		end_claim(&own_claim, status);
	if (next_exit)
		next_exit(status);
	quit(status);
}

EXPORT _Noreturn void _Exit(int status) __attribute__((alias("_exit")));

static long with_errno(long result)
{
	if (result >= 0)
		return result;
	*__errno_location() = -result;
	return -1;
}

// A library tells a PMI launcher of an abort with one write, and Hydra then leaves
// at once. It may be called before the constructor, and from inside the loader.
EXPORT long write(int fd, const void *data, size_t size)
{
	if (unlikely(listens_for_abort))
		notice_abort(fd, data, size);
	if (unlikely(!next_write))
		return with_errno(sys(write, fd, data, size));
	if (likely(!taps_writes))
		return next_write(fd, data, size);
	long written = next_write(fd, data, size);
	if (written > 0)
		tap(&own_claim, fd, data, written);
	return written;
}

EXPORT int kill(int pid, int signal)
{
	if (own_claim.launcher.pid || own_claim.is_python)
		notice_kill(&own_claim, pid, signal);
	return next_kill ? next_kill(pid, signal) : with_errno(sys(kill, pid, signal));
}

EXPORT int killpg(int group, int signal)
{
	if (own_claim.launcher.pid || own_claim.is_python)
		notice_kill(&own_claim, group, signal);
	return next_killpg ? next_killpg(group, signal) : with_errno(group < 0 ? -EINVAL : sys(kill, -group, signal));
}

EXPORT int raise(int signal)
{
	if (own_claim.page)
		notice_raise(&own_claim, signal);
	return next_raise ? next_raise(signal) : with_errno(sys(tgkill, sys(getpid), sys(gettid), signal));
}

static int plain_execve(const char *path, char *const *argv, char **env)
{
	return with_errno(sys(execve, path, argv, env));
}

EXPORT int execve(const char *path, char *const *argv, char **env)
{
	return exec_without_lost_probe(next_execve ? next_execve : plain_execve, path, argv, env);
}

EXPORT int execvpe(const char *name, char *const *argv, char **env)
{
	return exec_without_lost_probe(next_execvpe ? next_execvpe : look_up("execvpe", true).address, name, argv, env);
}

// These lead to another tool's wrapper of the same name, unless the probe is lost.
#define WITH_OWN_ENVIRONMENT(name, general)                                           \
	static int (*next_##name)(const char *, char *const *);                       \
	EXPORT int name(const char *path, char *const *argv)                          \
	{                                                                             \
		if (next_##name && own_library && is_there(own_library))              \
			return next_##name(path, argv);                               \
		return general(path, argv, environ);                                  \
	}

WITH_OWN_ENVIRONMENT(execv, execve)
WITH_OWN_ENVIRONMENT(execvp, execvpe)

// AddressSanitizer refuses to start behind a preloaded library unless told so.
EXPORT const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

// The claim has the environment only for a moment, since any setenv may free it.
static void give_back_environment(void)
{
	environ = own_claim.env;
	own_claim.env = NULL;
}

// set_up takes NULL for the arguments if they are not known.
static void set_up(char **argv)
{
	static bool done;
	if (done || !dl_iterate_phdr)
		return;
	done = true;
	next_exit = look_up("_exit", true).address;
	next_write = look_up("write", true).address;
	next_kill = look_up("kill", true).address;
	next_killpg = look_up("killpg", true).address;
	next_raise = look_up("raise", true).address;
	next_execve = look_up("execve", true).address;
	next_execvpe = look_up("execvpe", true).address;
	next_execv = look_up("execv", true).address;
	next_execvp = look_up("execvp", true).address;
	if (!environ || !(own_library = look_up(NULL, false).object))
		return;
	own_claim.carried = unpack(environ, &own_library);
	own_claim.env = environ;
	switched_on = configure(&own_claim, own_library);
	const char *program = argv ? argv[0] : &program_invocation_name && program_invocation_name ? program_invocation_name : "";
	if (switched_on) {
		if (on_exit && fcloseall)
			on_exit(at_exit, NULL);
		else if (__cxa_atexit && fflush)
			__cxa_atexit(at_plain_exit, NULL, NULL);
		switched_on = claim_at_start(&own_claim, program, argv);
		if (own_claim.page && is_self(own_claim.page->header.holder))
			own_claim.page->fate.links_mpi = look_up("PMPI_Comm_rank", true).address != NULL;
		// Only glibc binds calls to the wrappers.
		if (!gnu_get_libc_version)
			mark_unseen(&own_claim, UNSEEN_LIBC);
	}
	if (argv)
		pass_on(&own_claim, environ, own_library, argv);
	give_back_environment();
}

// Only glibc gives a constructor the arguments.
__attribute__((constructor)) static void on_load(int argc, char **argv)
{
	set_up(gnu_get_libc_version && argc > 0 ? argv : NULL);
}

// claim_in_init reports whether this process has a page to record in. It takes NULL for MPI.
bool claim_in_init(const struct world *world)
{
	set_up(NULL); // another library's constructor may call MPI_Init before ours has run
	if (!switched_on || !environ)
		return false;
	own_claim.env = environ;
	bool claimed = world ? claim_for_torch(&own_claim, world) : claim_for_mpi(&own_claim);
	give_back_environment();
	return claimed;
}

// exec_program has the arguments LIBRARY PATH ARGV...
static _Noreturn void exec_program(char **arguments, char **env)
{
	struct claim claim = {.env = env};
	if (configure(&claim, arguments[0]))
		claim_for_exec(&claim);
	long error = sys(execve, arguments[1], arguments + 2, claim.env);

	struct text message = {0};
	append(&message, "rankwatch: cannot run ");
	append(&message, arguments[1]);
	append(&message, error == -ENOENT ? ": it or its interpreter was not found\n" : ": it is not executable here\n");
	sys(write, 2, message.chars, message.size);
	quit(error == -ENOENT ? 127 : 126);
}

// run is called by entry.S with the stack as the kernel made it.
_Noreturn void run(long *stack)
{
	long argc = stack[0];
	char **argv = (char **)&stack[1], **env = argv + argc + 1;
	if (argc == 2 && equal(argv[0], FORWARDER_NAME))
		forward(env, argv[1], argv[0]);
	if (argc >= 4 && equal(argv[0], "rankwatch-exec"))
		exec_program(argv + 1, env);
	if (argc == 1 && equal(argv[0], "rankwatch-room")) {
		struct text lack = lack_of_room(env);
		sys(write, 1, lack.chars, lack.size);
		quit(0);
	}
	static const char usage[] = "This is rankwatch's probe. Use it through `rankwatch run`.\n";
	sys(write, 2, usage, sizeof usage - 1);
	quit(2);
}
