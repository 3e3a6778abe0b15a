// The start and end of MPI: Init, sessions and Finalize.
#include "record.h"

bool mpi_began, mpi_numbered, torch_began, torch_has_world;

static bool has_world, uses_sessions;
static word sessions[8]; // keys of some that are open

static void replace_session(word old, word new)
{
	lock();
	for (size_t i = 0; i < COUNT(sessions); i++) {
		if (sessions[i] == old) {
			sessions[i] = new;
			break;
		}
	}
	unlock();
}

// open_world_group gives the group of all ranks, to be freed after use: one that
// the probe kept would be reported as the application's leak.
bool open_world_group(word *group)
{
	if (has_world)
		return mpi.Comm_group(abi.world, group) == 0;
	static function cache;
	function from_set = cache ? cache : resolve(&cache, "PMPI_Group_from_session_pset");
	for (size_t i = 0; i < COUNT(sessions); i++)
		if (sessions[i])
			return from_set(sessions[i] ^ file_key(0), "mpi://WORLD", group) == 0;
	return false;
}

// start_recording runs before each call that initializes MPI, and acts once.
void start_recording(void)
{
	static int tried;
	if (__atomic_exchange_n(&tried, 1, __ATOMIC_ACQ_REL) || (!torch_began && !claim_in_init(NULL)))
		return;
	listen_for_abort();
	struct header *header = &own_claim.page->header;
	header->unrecognised = !recognise_mpi(header->library, sizeof header->library);
	if (header->unrecognised || !open_tables()) {
		header->phase = PHASE_UNSEEN;
		local.thread = NULL;
		torch_began = false;
		return;
	}
	if (!torch_began)
		header->phase = PHASE_BEFORE_INIT;
	mpi_began = true;
	concurrent = true; // until MPI says otherwise
	list_threads_before_init();
	STORE(recording, true);
}

void begin_init(struct thread *thread, int call)
{
	thread->comm = 0;
	begin(thread, call);
	if (page->header.phase == PHASE_BEFORE_INIT)
		page->header.phase = PHASE_INITIALIZING;
}

// The runtime that starts first numbers the ranks.
static void become_active(int rank, int size, bool multiple)
{
	struct header *header = &page->header;
	if (header->phase == PHASE_INITIALIZING || torch_began) {
		note_library_threads();
		remember_code(&own_claim);
	}
	if (!torch_began) {
		header->rank = rank;
		header->size = size;
		mpi_numbered = size > 1;
	}
	header->multiple = multiple;
	concurrent = multiple || torch_began;
	STORE(header->phase, PHASE_ACTIVE);
}

void end_init(void)
{
	int level = abi.thread_multiple, rank = -1, size = 0;
	mpi.Query_thread(&level);
	mpi.Comm_rank(abi.world, &rank);
	mpi.Comm_size(abi.world, &size);
	has_world = true;
	add_world(rank, size);
	add_parents();
	post_sentinels();
	become_active(rank, size, uses_sessions || level == abi.thread_multiple);
}

// A program that uses sessions has no MPI_COMM_WORLD, but the same ranks.
void end_session_init(word session)
{
	int rank = -1, size = 0;
	word group = 0;
	concurrent = true;
	uses_sessions = true;
	note_escape(ESCAPE_ERRORS); // each session is given a handler
	replace_session(0, key_at(session));
	if (open_world_group(&group)) {
		mpi.Group_rank(group, &rank);
		mpi.Group_size(group, &size);
		mpi.Group_free(&group);
	}
	become_active(rank, size, true);
}

void forget_session(word session)
{
	if (session)
		replace_session(key_at(session), 0);
}

// With sessions, or with PyTorch, the job can go on after MPI_Finalize, so the rank stays active. Until
// the sentinels have been deleted, the program's callbacks may run.
void begin_finalize(struct thread *thread, int call)
{
	thread->missed = stamp(thread) + (1 << 22); // what it will be once begun
	begin(thread, call);
	if (!uses_sessions && !torch_began)
		page->header.phase = PHASE_FINALIZING;
}

void end_finalize(void)
{
	has_world = false;
	if (!uses_sessions && !torch_began)
		page->header.phase = PHASE_FINALIZED;
}

void begin_abort(word site, int code)
{
	note_abort(CAUSE_ABORT, code, local.fortran_site ? local.fortran_site : site);
}

// Open MPI's own fatal errors tell the launcher through this.
EXPORT __attribute__((symver("PMIx_Abort@RANKWATCH"), cold)) int wrapper_PMIx_Abort(word status, word text, word ranks, word count)
{
	static function cache;
	note_abort(CAUSE_ERROR, status, 0);
	return resolve(&cache, "PMIx_Abort")(status, text, ranks, count);
}
