// Giving each thread that calls MPI a slot of its own in the page.
#include "record.h"

__thread struct local local;
struct page *page;
bool recording, concurrent;
int tables_locked;

static __thread bool has_no_slot;

void lock_slowly(void)
{
	for (int spins = 0; LOAD(tables_locked) || __atomic_exchange_n(&tables_locked, 1, __ATOMIC_ACQUIRE); spins++)
		if (spins > 200)
			sys(sched_yield);
}

void cut(uint32_t what)
{
	if ((page->header.cuts & what) != what)
		__atomic_or_fetch(&page->header.cuts, what, __ATOMIC_RELAXED);
}

// lose_track notes that, after an error, any message may or may not be under way.
int lose_track(int error)
{
	cut(CUT_PENDING | CUT_TRAFFIC);
	return error;
}

// free_slot prefers the slot of a thread that has ended. Slot 0 stays with the
// thread that initialized MPI.
static struct thread *free_slot(void)
{
	struct header *header = &page->header;
	long pid = sys(getpid);
	for (uint32_t slot = 1; slot < header->threads_used; slot++)
		if (sys(tgkill, pid, page->threads[slot].tid, 0) == -ESRCH)
			return &page->threads[slot];
	if (header->threads_used >= MAX_THREADS)
		return NULL;
	page->threads[header->threads_used] = (struct thread){0};
	return &page->threads[header->threads_used++];
}

static struct thread *take_slot(void)
{
	lock();
	struct thread *thread = free_slot();
	// Changes goes on counting, so that no old stamp comes true again.
	if (thread)
		*thread = (struct thread){.changes = thread->changes + 1, .tid = sys(gettid)};
	unlock();
	if (!thread) {
		has_no_slot = true;
		cut(CUT_THREADS | CUT_COMMS | CUT_PENDING | CUT_TRAFFIC);
	}
	return local.thread = thread;
}

// own_thread is NULL if there is no slot for it.
struct thread *own_thread(void)
{
	return likely(local.thread) || has_no_slot ? local.thread : take_slot();
}

// Callbacks have called MPI from this many depths of other calls.
enum { CALLBACK_DEPTHS = 3 };
static __thread struct thread in_callbacks[CALLBACK_DEPTHS];

// enter_callback is for the program's own call, made while the library runs one of
// its functions. It is counted as any other, but the page goes on showing the outer
// call, of which nothing can be proved from now on.
static struct thread *enter_callback(struct thread *outer, word frame)
{
	struct thread *caller = outer;
	for (int depth = 0; depth < CALLBACK_DEPTHS && !is_layered(caller->call); depth++) {
		struct thread *inner = &in_callbacks[depth];
		if (!inner->call || frame >= inner->frame) {
			outer->missed = stamp(outer);
			// The top bits keep its stamps apart from those of the outer calls.
			*inner = (struct thread){.changes = (inner->changes + 1) | (depth + 1ULL) << 40, .tid = outer->tid};
			return inner;
		}
		caller = inner;
	}
	if (!is_layered(caller->call)) {
		lose_track(0);
		note_escape(ESCAPE_CALLBACK);
	}
	return NULL;
}

struct thread *enter_slowly(word frame, bool public)
{
	struct thread *thread = local.thread;
	if (!thread)
		return LOAD(recording) ? own_thread() : NULL;
	if (frame < thread->frame) {
		struct thread *inner = public || local.fortran_site ? enter_callback(thread, frame) : NULL;
		if (!inner)
			local.fortran_site = 0;
		return inner;
	}
	// This call is no deeper than the last, which an error handler must have left
	// by an exception or a longjmp.
	lose_track(0);
	fail_collective(thread, 0);
	thread->call = 0;
	thread->changes++;
	return thread;
}

enum { MAX_LISTED = 1024 };

static int32_t before_init[MAX_LISTED];
static size_t before_init_count;

static size_t list_threads(int32_t *tids)
{
	size_t count = 0;
	struct listing threads;
	open_listing(&threads, "/proc/self/task");
	for (long tid; count < MAX_LISTED && (tid = next_number(&threads));)
		tids[count++] = tid;
	sys(close, threads.fd);
	return count;
}

void list_threads_before_init(void)
{
	before_init_count = list_threads(before_init);
}

static bool was_there_before_init(int32_t tid)
{
	for (size_t i = 0; i < before_init_count; i++)
		if (before_init[i] == tid)
			return true;
	return false;
}

// note_library_threads lists the threads that MPI_Init has started. They make no
// calls for the application, so they do not stand in the way of a proof.
void note_library_threads(void)
{
	int32_t tids[MAX_LISTED];
	size_t count = list_threads(tids), noted = 0;
	if (before_init_count == 0 || before_init_count == MAX_LISTED)
		return;
	for (size_t i = 0; i < count && noted < COUNT(page->header.library_threads); i++)
		if (!was_there_before_init(tids[i]))
			page->header.library_threads[noted++] = tids[i];
}
