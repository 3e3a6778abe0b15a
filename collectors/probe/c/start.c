// The ways in and out. Preloaded, the library starts in its constructor. It is
// also an executable that needs no loader: the forwarder, and `rankwatch exec`.
#include "rank.h"

#include <dlfcn.h>

extern char **environ;
int on_exit(void (*handler)(int, void *), void *argument);
int fcloseall(void);

struct claim own_claim;
static bool switched_on;
static void (*next_exit)(int);

// at_exit is registered before the program's handlers and the libraries'
// destructors, so it runs after them. Only stdio's flush is later, and
// fcloseall is that flush.
static void at_exit(int status, void *unused)
{
	(void)unused;
	if (!own_claim.page || !(is_self(own_claim.page->header.holder) || is_self(own_claim.page->header.claimer)))
		return;
	fcloseall();
	end_claim(&own_claim, status);
}

EXPORT _Noreturn void _exit(int status)
{
	if (own_claim.page)
		end_claim(&own_claim, status);
	if (next_exit)
		next_exit(status);
	quit(status);
}

EXPORT _Noreturn void _Exit(int status) __attribute__((alias("_exit")));

// AddressSanitizer refuses to start behind a preloaded library unless told so.
EXPORT const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

static void set_up(const char *program)
{
	static bool done;
	if (done)
		return;
	done = true;
	next_exit = dlsym(RTLD_NEXT, "_exit");
	Dl_info library;
	switched_on = dladdr(&own_claim, &library) && configure(&own_claim, environ, library.dli_fname);
	if (!switched_on)
		return;
	on_exit(at_exit, NULL);
	claim_at_start(&own_claim, program);
	environ = own_claim.env;
}

__attribute__((constructor)) static void on_load(int argc, char **argv)
{
	set_up(argc > 0 ? argv[0] : "");
}

// claim_in_init reports whether this process has a page to record MPI in.
bool claim_in_init(void)
{
	set_up(""); // another library's constructor may call MPI_Init before ours has run
	if (!switched_on || !environ)
		return false;
	own_claim.env = environ;
	bool claimed = claim_for_mpi(&own_claim);
	environ = own_claim.env;
	return claimed;
}

// exec_program has the arguments LIBRARY PATH ARGV...
static _Noreturn void exec_program(char **arguments, char **env)
{
	struct claim claim = {0};
	if (configure(&claim, env, arguments[0]))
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
		forward(env, argv[1]);
	if (argc >= 4 && equal(argv[0], "rankwatch-exec"))
		exec_program(argv + 1, env);
	static const char usage[] = "This is rankwatch's probe. Use it through `rankwatch run`.\n";
	sys(write, 2, usage, sizeof usage - 1);
	quit(2);
}
