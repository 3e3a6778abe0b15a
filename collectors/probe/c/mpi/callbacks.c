// The program's own code that runs inside an MPI call, and the errors that let a
// call return early. A rank that looks as if it waits, or has left, may then still act.
#include "record.h"

#include "../libc.h"

bool has_own_reductions;
static bool has_destructors;
static uint32_t escapes; // some come before there is a page

void note_escape(uint32_t escape)
{
	uint32_t all = __atomic_or_fetch(&escapes, escape, __ATOMIC_RELAXED);
	if (page)
		__atomic_or_fetch(&page->annex.escapes, all, __ATOMIC_RELAXED);
}

// note_first_use goes by name, because Open MPI's Fortran registers a function with
// no call to C. For the same reason a handler from Fortran cannot be watched.
void note_first_use(const char *name)
{
	if (after_text(name, "eyval"))
		has_destructors = true;
	else if (after_text(name, "MPI_Op_create") || after_prefix(name, "mpi_op_create"))
		has_own_reductions = true;
	else if (after_prefix(name, "mpi_") && after_text(name, "errhandler") && after_text(name, "create"))
		note_escape(ESCAPE_CALLBACK);
}

static void mark_own_code(void)
{
	if (local.thread && local.thread->call)
		local.thread->missed = stamp(local.thread);
}

// expect_destructors is for a call that deletes an object's attributes.
void expect_destructors(struct thread *thread)
{
	if (has_destructors)
		thread->missed = stamp(thread);
}

enum { WATCHED_HANDLERS = 4 };
static word handlers[WATCHED_HANDLERS];

// Open MPI passes two more arguments than the standard asks for.
#define HANDLER(n)                                              \
	static void handler_##n(word a, word b, word c, word d) \
	{                                                       \
		mark_own_code();                                \
		((function)handlers[n])(a, b, c, d);            \
	}

HANDLER(0)
HANDLER(1)
HANDLER(2)
HANDLER(3)

// watched_handler returns an error handler that says when it runs, and calls the program's.
word watched_handler(word handler)
{
	for (int n = 0; handler && n < WATCHED_HANDLERS; n++) {
		word seen = 0;
		if (__atomic_compare_exchange_n(&handlers[n], &seen, handler, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE) || seen == handler)
			return n == 0 ? (word)handler_0 : n == 1 ? (word)handler_1 : n == 2 ? (word)handler_2 : (word)handler_3;
	}
	note_escape(ESCAPE_CALLBACK);
	return handler;
}

static int sentinels; // that MPI_Finalize has yet to delete

static int copy_nothing(word comm, word key, word state, word value, word copy, int *copied)
{
	(void)comm, (void)key, (void)state, (void)value, (void)copy;
	*copied = 0;
	return 0;
}

// A change ends the mark that begin_finalize made.
static int sentinel_deleted(void)
{
	if (--sentinels == 0 && local.thread)
		local.thread->changes++;
	return 0;
}

// ULFM lets any rank revoke a communicator. MPICH has it only in its ch3 device.
static bool may_be_revoked(void)
{
	const bool *enabled = find_symbol("ompi_ftmpi_enabled");
	return (enabled && *enabled) || parse_number(variable(environ, "MPIR_CVAR_ENABLE_FT")) ||
	       after_text(page->header.library, "ch3");
}

// post_sentinels runs as MPI_Init returns. MPI_Finalize deletes attributes in the
// reverse of the order in which they were set, so these go after all of the program's.
void post_sentinels(void)
{
	note_escape(may_be_revoked() ? ESCAPE_REVOKE : 0);
	if (*variable(environ, "OMPI_MCA_mpi_initial_errhandler"))
		note_escape(ESCAPE_ERRORS);
	function create = find_function("PMPI_Comm_create_keyval"), set = find_function("PMPI_Comm_set_attr");
	function free_key = find_function("PMPI_Comm_free_keyval");
	int key;
	if (!create || !set || !free_key || create(copy_nothing, sentinel_deleted, &key, NULL) != 0)
		return;
	sentinels = abi.ends_world_last ? 1 : 2;
	set(abi.self, key, NULL);
	if (!abi.ends_world_last)
		set(abi.world, key, NULL);
	free_key(&key);
}
