// A rank's life outside MPI: its claim, page, forwarder and collector.
#pragma once

#include "system.h"

#include "layout.gen.h"

#pragma GCC visibility push(hidden)

// process.c

struct status {
	char state; // as in /proc, or 0 if there is no such process
	char name[16];
	long parent;
	long threads;
	uint64_t start;
	int wait_status; // of a zombie
};

struct status status_of(long pid);
struct process identify(long pid);
bool is_alive(struct process process);
bool is_self(struct process process);
uint32_t how_it_ended(struct process process, int pidfd);

// page.c

// What a process knows about its part in a job.
struct claim {
	char **env;
	const char *library; // the path of this file
	struct text folder;
	struct text path;  // of the rank's page
	struct page *page; // mapped in descendants too, for the one that calls MPI_Init
	bool lingers;
};

bool make_folder(const char *folder);
struct text page_path(const struct claim *claim, struct process maker);
struct page *map_page(int fd);
struct page *open_page(const char *path, long forwarder);
int create_page(struct claim *claim, uint64_t identity);
void touch(const char *path);

// claim.c

bool configure(struct claim *claim, char **env, const char *library);
void claim_at_start(struct claim *claim, const char *program);
void claim_for_exec(struct claim *claim);
bool claim_for_mpi(struct claim *claim);
void end_claim(struct claim *claim, int status);

// redirect.c

// The forwarder finds its descriptors here. Stream i comes from FD_SOURCES + i
// and goes to descriptor 1 + i.
enum { FD_PAGE = 3, FD_SOURCES = 4, STREAMS = 2 };

#define FORWARDER_NAME "rankwatch-fwd"

void start_forwarder(struct claim *claim, int page_fd);
void poke_forwarder(struct page *page);
bool drain(struct page *page);

// forward.c

_Noreturn void forward(char **env, const char *path);

// ring.c

void ring_append(struct ring *ring, int stream, const char *data, size_t size);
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

void keep_collector(struct keeper *keeper, bool last_chance);
void start_collector_once(struct claim *claim);

// start.c

// The claim of this process, when the library was preloaded.
extern struct claim own_claim;
bool claim_in_init(void);

#pragma GCC visibility pop
