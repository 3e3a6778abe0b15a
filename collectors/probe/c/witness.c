// The forwarder's part in a rank's fate: what only a process that outlives it can see.
#include "forward.h"

#include <signal.h>

// A large rank takes seconds to die, so a kill counts from the look before the last.
enum { RECOUNT_MS = 30000 };

struct cgroup {
	struct text folder;
	size_t root; // the length of the part that is the mount point
	bool is_v1;
};

static struct cgroup memory_cgroup(void)
{
	char groups[2048];
	read_file("/proc/self/cgroup", groups, sizeof groups);
	const char *first = after_text(groups, ":memory:"), *path = first ? first : after_text(groups, "0::");
	struct cgroup cgroup = {.is_v1 = first};
	append(&cgroup.folder, first ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup");
	cgroup.root = cgroup.folder.size;
	while (path && *path && *path != '\n' && cgroup.folder.size < sizeof cgroup.folder.chars - 1)
		cgroup.folder.chars[cgroup.folder.size++] = *path++;
	return cgroup;
}

static uint64_t number_of(struct text folder, const char *file, const char *label)
{
	char text[256];
	append(&folder, file);
	read_file(folder.chars, text, sizeof text);
	return number_after(text, label);
}

static uint64_t memory_kills(void)
{
	struct cgroup cgroup = memory_cgroup();
	return number_of(cgroup.folder, cgroup.is_v1 ? "/memory.oom_control" : "/memory.events", "oom_kill ");
}

// memory_limit is the least of the cgroup's and those above it, or 0.
static uint64_t memory_limit(void)
{
	const uint64_t none = 1ULL << 60;
	uint64_t least = none;
	for (struct cgroup cgroup = memory_cgroup(); cgroup.folder.size >= cgroup.root;) {
		struct text *folder = &cgroup.folder;
		uint64_t limit = number_of(*folder, cgroup.is_v1 ? "/memory.limit_in_bytes" : "/memory.max", "");
		if (limit && limit < least)
			least = limit;
		while (folder->chars[--folder->size] != '/')
			;
		folder->chars[folder->size] = 0;
	}
	return least < none ? least : 0;
}

void begin_witnessing(struct witness *witness, char **env)
{
	*witness = (struct witness){.copy_fd = -1, .step_is_killed = *variable(env, "SLURM_JOB_ID")};
	witness->is_scheduled = witness->step_is_killed || *variable(env, "JOB_ID");
	append(&witness->folder, variable(env, "RANKWATCH_DIR"));
	count_memory_kills(witness);
	witness->kills[0] = witness->kills[1];
}

void count_memory_kills(struct witness *witness)
{
	if (now_ms() < witness->recount_at)
		return;
	witness->kills[0] = witness->kills[1];
	witness->kills[1] = memory_kills();
	witness->recount_at = now_ms() + RECOUNT_MS;
}

// witness_death takes the value that Header.Exit is to have.
void witness_death(struct witness *witness, struct page *page, uint32_t end)
{
	if (end == EXIT_STATUS || !begin_fate(page, now_ns()))
		return;
	bool starved = (end == (EXIT_SIGNAL | SIGKILL) || end == EXIT_UNKNOWN) && memory_kills() > witness->kills[0];
	if (starved)
		page->fate.memory_limit = memory_limit();
	if (page->fate.launcher.pid) {
		struct status launcher = status_of(page->fate.launcher.pid);
		page->fate.outlived = launcher.state && !launcher.exiting && !launcher.killed;
	}
	STORE(page->fate.cause, starved ? CAUSE_MEMORY : CAUSE_DEATH);
}

static void copy_part(int to, uint64_t offset, size_t size)
{
	off_t from = offset;
	sys(lseek, to, offset, SEEK_SET);
	sys(sendfile, to, FD_PAGE, &from, size);
}

// write_copy leaves the tables out, and all but the last of the output. The header comes last.
static void write_copy(int fd, const struct page *page)
{
	struct header header = page->header;
	struct annex annex = page->annex;
	struct fate fate = page->fate;
	header.comms_used = header.requests_used = header.traffic_used = annex.large = 0;
	header.cuts |= CUT_COMMS | CUT_PENDING | CUT_TRAFFIC;
	fate.is_copy = 1;
	for (size_t i = 0; i < COUNT(header.text_sizes); i++)
		copy_part(fd, TEXT_OFFSET + i * MAX_TEXT, header.text_sizes[i]);
	copy_part(fd, TRACEBACK_OFFSET, page->torch.traceback_size);
	copy_part(fd, CODE_OFFSET, fate.code_size);
	copy_part(fd, offsetof(struct page, threads), header.threads_used * sizeof(struct thread));
	for (int stream = 0; stream < STREAMS; stream++) {
		struct ring *ring = &header.rings[stream];
		if (ring->head > ring->floor + TRIM_UNIT)
			ring->floor = ring->head - TRIM_UNIT;
		for (uint64_t at = ring->floor, size; at < ring->head; at += size)
			copy_part(fd, ring_place(stream, at), size = before_wrap(at, ring->head - at));
	}
	sys(pwrite64, fd, &page->torch, sizeof page->torch, offsetof(struct page, torch));
	sys(pwrite64, fd, &annex, sizeof annex, offsetof(struct page, annex));
	sys(pwrite64, fd, &fate, sizeof fate, offsetof(struct page, fate));
	sys(pwrite64, fd, &header, sizeof header, 0);
}

// Nothing would fetch the copy of a rank that is ended with its job. Slurm kills a step's
// processes oldest first, and with no warning on a batch script's node: the launcher, the rank, and then this one.
static bool died_by_itself(const struct page *page)
{
	uint32_t end = LOAD(page->header.exit);
	bool maybe_killed = end == (EXIT_SIGNAL | SIGKILL) || end == EXIT_UNKNOWN;
	bool with_launcher = page->fate.launcher.pid && !page->fate.outlived && page->fate.cause == CAUSE_DEATH;
	if (page->fate.doomed_at || (maybe_killed && with_launcher) || (page->fate.signalled_at && end == (EXIT_SIGNAL | SIGKILL)))
		return false;
	if (end == EXIT_UNKNOWN)
		return is_in_mpi(page);
	return (end & EXIT_SIGNAL) && end != (EXIT_SIGNAL | SIGTERM) && end != (EXIT_SIGNAL | SIGINT) && end != (EXIT_SIGNAL | SIGHUP);
}

// keep_copy gives a dead rank's page a name again: Slurm may kill all of the step within
// a few milliseconds, before the collector has been heard.
static void keep_copy(struct witness *witness, const struct page *page)
{
	uint64_t state = 1;
	for (int stream = 0; stream < STREAMS; stream++)
		state += LOAD(page->header.rings[stream].head) + LOAD(page->header.rings[stream].state);
	if (state == witness->copied || !witness->step_is_killed || has_name(FD_PAGE) || !died_by_itself(page))
		return;
	witness->copied = state;
	if (witness->copy_fd < 0 && make_folder(witness->folder.chars))
		witness->copy_fd = open_file(page_path(&witness->folder, page->header.forwarder).chars, O_RDWR | O_CREAT | O_EXCL);
	write_copy(witness->copy_fd, page);
}

// see_to_report reports whether the forwarder must stay for it.
bool see_to_report(struct witness *witness, const struct page *page, struct keeper *keeper)
{
	bool awaited = LOAD(page->fate.cause) && !page->header.disowned && awaits_report(page);
	if (awaited && witness->woke_for != page->fate.at) {
		witness->woke_for = page->fate.at;
		wake_collector(keeper);
	}
	if (awaited) {
		keep_copy(witness, page);
	} else if (witness->copy_fd >= 0) {
		sys(unlinkat, AT_FDCWD, page_path(&witness->folder, page->header.forwarder).chars, 0);
		sys(unlinkat, AT_FDCWD, witness->folder.chars, AT_REMOVEDIR);
		sys(close, witness->copy_fd);
		witness->copy_fd = -1;
	}
	return awaited && witness->is_scheduled;
}
