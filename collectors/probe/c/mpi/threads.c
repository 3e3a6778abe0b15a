// Giving each thread that calls MPI a slot of its own in the page.
#include "record.h"

#include <dirent.h>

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

struct thread *enter_slowly(word frame)
{
	struct thread *thread = local.thread;
	if (!thread)
		return LOAD(recording) && !has_no_slot ? take_slot() : NULL;
	if (frame < thread->frame) {
		local.fortran_site = 0;
		return NULL;
	}
	// This call is no deeper than the last, which an error handler must have left
	// by an exception or a longjmp.
	lose_track(0);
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
	int fd = open_file("/proc/self/task", O_RDONLY | O_DIRECTORY);
	_Alignas(struct dirent64) char entries[2048];
	for (long size; (size = sys(getdents64, fd, entries, sizeof entries)) > 0;) {
		for (long at = 0; at < size && count < MAX_LISTED;) {
			struct dirent64 *entry = (struct dirent64 *)&entries[at];
			if (entry->d_name[0] != '.')
				tids[count++] = parse_number(entry->d_name);
			at += entry->d_reclen;
		}
	}
	sys(close, fd);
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
