// A rank's life outside MPI: its claim, page, forwarder and collector.
#pragma once

#include "system.h"

#include "layout.gen.h"
#include "names.gen.h"

#pragma GCC visibility push(hidden)

// process.c

struct status {
	char state; // as in /proc, or 0 if there is no such process
	char name[16];
	bool exiting; // or gone
	bool killed;  // and yet to act on it
	long parent;
	long threads;
	uint64_t start;
	int wait_status; // of a zombie
};

enum { STOPPED_CHECKS = 3 };

struct text proc_path(long pid, const char *name);
struct text fd_path(long pid, int fd);
struct text link_at(const char *path);
uint64_t pid_space(void);
struct status status_of(long pid);
struct process identify(long pid);
bool is_alive(struct process process);
bool is_self(struct process process);
void wake_if_stopped(int *checks, long pid);
uint32_t how_it_ended(struct process process, int pidfd);

// page.c

// What a process knows about its part in a job.
struct claim {
	char **env;
	const char *library; // the path of this file
	struct text folder;
	struct text path;  // of the rank's page
	struct page *page; // mapped in descendants too, for the one that calls MPI_Init
	struct text binary; // that collects
	bool lingers;
	bool carried; // into a container
	bool is_python;
	struct launcher {
		long pid; // 0 unless this process, or the one that forked it, is a launcher
		int64_t started;
		bool is_mpirun, is_top;
	} launcher;
};

bool make_folder(const char *folder);
bool has_name(int fd);
struct text page_path(const struct text *folder, struct process maker);
bool is_in_folder(const struct claim *claim, const char *path);
struct page *map_page(int fd);
int open_page_file(const char *path, long forwarder);
void visit_neighbours(const struct claim *claim, void (*visit)(struct page *, int64_t), int64_t argument);
struct page *open_page(const char *path, long forwarder);
int create_page(struct claim *claim, uint64_t identity);
void touch(const char *path);

// job.c

bool is_named(const char *program, const char *names);
bool is_python(const char *program);
bool is_torch_agent(char **argv);
bool configure(struct claim *claim, const char *library);
void pass_on(struct claim *claim, char **first_env, const char *library, char **argv);

// claim.c

// The ranks that meet in PyTorch's init_process_group.
struct world {
	uint64_t meeting; // a hash of where
	int rank, size;
};

bool is_under_torchrun(char **env);
uint64_t given_size(char **env);
bool claim_at_start(struct claim *claim, const char *program, char **argv);
void claim_for_exec(struct claim *claim);
bool claim_for_mpi(struct claim *claim);
bool claim_for_torch(struct claim *claim, const struct world *world);
void mark_unseen(struct claim *claim, uint32_t why);
void end_claim(struct claim *claim, int status);

// piped.c

void tell_fates(struct claim *claim, bool anew);

// limits.c

struct text task_shortage(void);
struct text lack_of_room(char **env);
void run_helper(const char **argv, char **env);
void say_unwatched(char **env, const char *reason);

// preload.c

typedef int (*exec_function)(const char *path, char *const *argv, char **env);

int exec_without_lost_probe(exec_function exec, const char *path, char *const *argv, char **env);
void carry_into_container(char **env, const char *library);
bool unpack(char **env, const char **library);
bool leave_out_of_pyxis(char **env, const char *library, char **argv);
char **pass_through_slurm(char **env, const char *library, char **argv);
void pass_through_qrsh(char **env, const char *library, char **argv);

// redirect.c

// The forwarder finds its descriptors here. Stream i comes from FD_SOURCES + i
// and, if it is relayed, goes to descriptor 1 + i.
enum { FD_PAGE = 3, FD_SOURCES = 4, STREAMS = 2 };

#define FORWARDER_NAME "rankwatch-fwd"

INLINE bool is_relayed(const struct page *page, int stream)
{
	return page->annex.routes[stream] == ROUTE_RELAYED && LOAD(page->header.rings[stream].state) == RING_OPEN;
}

INLINE bool is_read_back(const struct page *page, int stream)
{
	return page->annex.routes[stream] == ROUTE_FILE && LOAD(page->header.rings[stream].state) == RING_OPEN;
}

INLINE bool is_tapped(const struct page *page, int stream)
{
	return page->annex.routes[stream] == ROUTE_TAPPED && LOAD(page->header.rings[stream].state) == RING_OPEN;
}

INLINE bool has_relayed(const struct page *page)
{
	return is_relayed(page, 0) || is_relayed(page, 1);
}

uint64_t file_id(int fd);
void start_forwarder(struct claim *claim, int page_fd, bool for_torch);
void restore_streams(struct page *page);
void poke(struct process process);
bool drain(struct page *page, int64_t until);
void drain_neighbours(const struct claim *claim);

// tap.c

extern bool taps_writes;
void tap(const struct claim *claim, int fd, const char *data, size_t size);

// abort.c

extern bool listens_for_abort;
void listen_for_abort(void);
void notice_abort(int fd, const char *data, size_t size);
void note_abort(uint32_t cause, int code, uint64_t site);

// fate.c

bool is_in_mpi(const struct page *page);
bool begin_fate(struct page *page, uint64_t at);
void remember_code(const struct claim *claim);
void note_own_end(const struct claim *claim, uint64_t at, uint32_t cause, int status, uint64_t site);
void await_report(const struct claim *claim);
bool awaits_report(const struct page *page);
void notice_raise(const struct claim *claim, int signal);
void notice_kill(const struct claim *claim, long target, int signal);
void collect_after_failure(const struct claim *claim, char **env, int status);

// forward.c

_Noreturn void forward(char **env, const char *path, char *title);

// ring.c

enum { TRIM_UNIT = 64 << 10 }; // a whole number of pages everywhere

long ring_place(int stream, uint64_t offset);
size_t before_wrap(uint64_t offset, size_t size);
void ring_skip(struct ring *ring, uint64_t size);
size_t ring_append(struct page *page, int fd, int stream, const char *data, size_t size);
void ring_trim(struct ring *ring, int stream, uint64_t *trimmed);

// keeper.c

struct keeper {
	char **env;
	int lock;
	long child;	   // the last collector that this process started
	int64_t not_before; // of the next start
	int64_t backoff;
	int stopped_checks;
};

bool can_start_collector(const struct claim *claim);
void begin_keeping(struct keeper *keeper, char **env);
void keep_collector(struct keeper *keeper, bool last_chance);
void wake_collector(struct keeper *keeper);
void start_collector_once(struct claim *claim);

// start.c

// The claim of this process, when the library was preloaded.
extern struct claim own_claim;
extern const char *own_library;
bool claim_in_init(const struct world *world);

#pragma GCC visibility pop
