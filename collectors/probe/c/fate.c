// How a rank ended, and whether it did so by itself. The rank notes an abort or an
// exit, its forwarder any other death, and its launcher that it is about to end it.
#include "rank.h"

#include <signal.h>
#include <sys/resource.h>

enum { REPORT_MS = 3000, SWEEP_EVERY_MS = 1000, MOST_MAPS = 4 << 20 };

bool is_in_mpi(const struct page *page)
{
	return page->header.phase > PHASE_BEFORE_INIT && page->header.phase < PHASE_FINALIZED;
}

// begin_fate reports whether this is the first sign of the end. The caller then stores its cause.
bool begin_fate(struct page *page, uint64_t at)
{
	uint64_t none = 0;
	return __atomic_compare_exchange_n(&page->fate.at, &none, at, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

// keep_code leaves only the lines of executable mappings, and returns their size.
static size_t keep_code(char *maps, size_t size)
{
	size_t kept = 0;
	for (size_t start = 0, end = 0; end < size; start = ++end) {
		size_t rights = start;
		while (end < size && maps[end] != '\n')
			end++;
		while (rights < end && maps[rights++] != ' ')
			;
		if (rights + 2 >= end || maps[rights + 2] != 'x' || end == size || kept + end - start >= MAX_TEXT)
			continue;
		while (start <= end)
			maps[kept++] = maps[start++];
	}
	return kept;
}

// remember_code lets a collector name the rank's addresses after it has gone.
void remember_code(const struct claim *claim)
{
	struct rlimit limit;
	if (sys(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) < 0 || limit.rlim_cur < RING_OFFSET)
		return;
	char *maps = allocate(MOST_MAPS);
	int source = open_file("/proc/self/maps", O_RDONLY);
	int file = open_page_file(claim->path.chars, claim->page->header.forwarder.pid);
	size_t size = 0;
	for (long got; maps && (got = sys(read, source, maps + size, MOST_MAPS - size)) > 0;)
		size += got;
	size = keep_code(maps, size);
	if (sys(pwrite64, file, maps, size, CODE_OFFSET) == (long)size)
		claim->page->fate.code_size = size;
	sys(close, source);
	sys(close, file);
	if (maps)
		release(maps, MOST_MAPS);
}

void note_own_end(const struct claim *claim, uint64_t at, uint32_t cause, int status, uint64_t site)
{
	struct page *page = claim->page;
	if (begin_fate(page, at)) {
		remember_code(claim);
		page->fate.abort_code = status;
		page->fate.abort_site = site;
		page->fate.orphaned = page->fate.launcher.pid && !is_alive(page->fate.launcher);
		STORE(page->fate.cause, cause);
		poke(page->header.forwarder);
	}
}

// await_report holds a rank of a scheduler's job: once the launcher hears of its end, the
// collector may be killed.
void await_report(const struct claim *claim)
{
	const struct page *page = claim->page;
	if (!claim->lingers || page->header.disowned || !is_in_mpi(page) || !can_start_collector(claim))
		return;
	while (awaits_report(page))
		nap();
}

bool awaits_report(const struct page *page)
{
	uint64_t at = LOAD(page->fate.at);
	return at && !LOAD(page->fate.reported) && !LOAD(page->header.released) && (now_ns() - at) / 1000000 < REPORT_MS;
}

// notice_raise sees how the handlers of Open MPI, UCX, gfortran and Python end a rank, once they
// have printed its stack. Slurm may kill the forwarder before that has seen the rank die.
void notice_raise(const struct claim *claim, int signal)
{
	uint64_t action[4], at = now_ns();
	if (signal != SIGSEGV && signal != SIGBUS && signal != SIGFPE && signal != SIGILL && signal != SIGABRT)
		return;
	if (sys(rt_sigaction, signal, NULL, action, 8) < 0 || action[0] != (uint64_t)SIG_DFL || !is_self(claim->page->header.holder))
		return;
	drain(claim->page, 0);
	note_own_end(claim, at, CAUSE_SIGNAL, signal, 0);
	await_report(claim);
}

static bool lives_on(long pid)
{
	struct status status = status_of(pid);
	return status.state && !status.exiting;
}

// A rank of PyTorch's closes its groups well before it exits, and the others may fail of that, and exit, first.
static void mark_doomed(struct page *page, int64_t at)
{
	if (page->torch.closed && !page->torch.failed)
		return;
	if (is_self(page->fate.launcher) && !LOAD(page->fate.at) && !LOAD(page->header.exit) && lives_on(page->header.holder.pid))
		STORE(page->fate.doomed_at, at);
}

// A Python program may start ranks, which are then its children.
static bool may_be_rank(const struct claim *claim, long pid)
{
	return lives_on(pid) && (claim->launcher.pid || status_of(pid).parent == sys(getpid));
}

// notice_kill runs in a launcher. By their signals alone, the ranks that it ends could not
// be told from the one that made it do so.
void notice_kill(const struct claim *claim, long target, int signal)
{
	static int64_t next_sweep;
	if ((signal != SIGKILL && signal != SIGTERM && signal != SIGINT) || now_ms() < next_sweep || !may_be_rank(claim, target < 0 ? -target : target))
		return;
	visit_neighbours(claim, mark_doomed, now_ns());
	next_sweep = now_ms() + SWEEP_EVERY_MS;
}

// Any failure of an srun this short is taken for a command's own, as in a farm of tasks.
enum { BRIEF_MS = 10000 };

// Under PMIx, srun exits with MPI_Abort's code, although it has killed the step.
// srun sets this variable in its own environment, from --mpi or the site's MpiDefault.
static bool uses_pmix(char **env)
{
	return after_prefix(variable(env, "SLURM_MPI_TYPE"), "pmix");
}

// collect_after_failure runs as a launcher exits, and waits for `rankwatch collect` to
// fetch what killed ranks have left, before the job ends.
void collect_after_failure(const struct claim *claim, char **env, int status)
{
	const struct launcher *self = &claim->launcher;
	if (!status || !self->is_top || self->pid != sys(getpid) || !claim->lingers || !can_start_collector(claim))
		return;
	if (status == 128 + SIGINT || (!self->is_mpirun && status <= 128 && now_ms() < self->started + BRIEF_MS && !uses_pmix(env)))
		return;
	run_helper((const char *[]){claim->binary.chars, "collect", "--after-failure", NULL}, env);
}
