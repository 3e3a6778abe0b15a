// Recording MPI calls in the page. Nothing here sends a message, reads a clock or
// makes a system call, unless a table grows: the hot path is a few stores.
//
// There is no mpi.h. Arguments are passed on as machine words, and the few that
// are looked at are read as the ABI found at MPI_Init says.
#pragma once

#include "../rank.h"

#pragma GCC visibility push(hidden)

typedef uintptr_t word;
typedef int (*function)();

// Keeps the compiler from moving stores across it, so that a rank stopped at any
// instruction has a page that claims no more than is true.
#define IN_ORDER() __atomic_signal_fence(__ATOMIC_SEQ_CST)

// Keeps a function out of the hot wrappers, into which all else is inlined.
#define RARE __attribute__((noinline, cold))

// The same for one that is itself hot.
#define APART static __attribute__((noinline, flatten))
#define UNUSED __attribute__((unused))

// resolve.c

function find_function(const char *name);
void *find_symbol(const char *name);
RARE function resolve(function *cache, const char *name);

// abi.c

struct abi {
	word handle_mask; // MPICH's handles are ints, with junk above them
	word world, self, comm_null, request_null, type_null;
	word done_mask, request_done; // tell the handle of an operation that completed at once
	word status_ignore, in_place;
	word no_op, replace;
	word type_mask, type_kind; // tell a handle that may be a datatype
	bool ends_world_last; // MPI_Finalize deletes the attributes of MPI_COMM_WORLD after it has waited
	int any_source, thread_multiple; // any other negative rank is MPI_PROC_NULL
	int status_size, status_source; // in ints
};

// The calls that the probe itself makes. All are local.
struct queries {
	function Comm_rank, Comm_size, Comm_remote_size, Comm_test_inter, Comm_group, Comm_remote_group;
	function Group_rank, Group_size, Group_translate_ranks, Group_free;
	function Query_thread, Type_size, Test_cancelled;
};

extern struct abi abi;
extern struct queries mpi;
bool recognise_mpi(char *version, size_t size);

// tables.c

struct tables {
	struct comm *comms;
	uint32_t *failures;
	struct marks *marks;
	struct request *requests;
	uint64_t *posts;
	struct traffic *traffic;
	struct tags *tags;
	uint32_t max_comms, max_requests, max_traffic;
};

extern struct tables tables;
void *allocate_sparse(size_t size);
bool open_tables(void);
RARE bool has_memory(const void *table, uint32_t slot, size_t size);
#define HAS_MEMORY(table, slot) has_memory(table, slot, sizeof *(table))

// threads.c

enum { CACHED_TYPES = 8, FETCHED_PLACES = 64, POLLED_HANDLES = 32 };

struct sized_type {
	word handle;
	int64_t size;
};

struct local {
	word fortran_site; // fortran.S needs this first
	struct thread *thread;
	struct { // what handles meant in an epoch; see messages.c
		uint64_t epoch;
		word last_key;
		uint64_t last_comm;
		struct sized_type last_type, types[CACHED_TYPES];
	} known;
	struct { // the last test that failed; see repeating
		uint64_t changes;
		int count;
		uint32_t flags;
		word handles[POLLED_HANDLES];
	} polled;
	uint64_t fetch_run; // the thread's poll_run, if that is of polls of a window
	word fetch_request; // of the last of those that made one
	uint32_t fetched[FETCHED_PLACES];
};

extern __thread struct local local;
extern struct page *page;
extern bool recording;
extern bool concurrent; // threads may be in MPI at the same time

struct thread *own_thread(void);
RARE struct thread *enter_slowly(word frame, bool public);
RARE void lock_slowly(void);
RARE void cut(uint32_t what);
RARE int lose_track(int error);
bool is_layered(int call);
void list_threads_before_init(void);
void note_library_threads(void);

extern int tables_locked;

// The lock guards all tables but the threads'. It is never held across an MPI call.
INLINE void lock(void)
{
	if (unlikely(concurrent) && __atomic_exchange_n(&tables_locked, 1, __ATOMIC_ACQUIRE))
		lock_slowly();
}

INLINE void unlock(void)
{
	STORE(tables_locked, 0);
}

// life.c

extern bool mpi_began, mpi_numbered; // the latter if it has more than one rank
extern bool torch_began, torch_has_world;

void start_recording(void);
void begin_init(struct thread *thread, int call);
void end_init(void);
void end_session_init(word session);
void forget_session(word session);
bool open_world_group(word *group);
void begin_finalize(struct thread *thread, int call);
void end_finalize(void);
void begin_abort(word site, int code);

// callbacks.c

extern bool has_own_reductions;

void note_first_use(const char *name);
void note_escape(uint32_t escape);
word watched_handler(word handler);
void expect_destructors(struct thread *thread);
void post_sentinels(void);

// comms.c. Windows and files are kept as communicators too.

enum { COMM_HINTS = 4096 };

extern word comm_keys[LARGE_COMMS];
extern uint16_t comm_hints[COMM_HINTS];

RARE struct comm *find_comm_slowly(word key);
void add_comm(word key, const struct comm *comm);
struct comm *retire_comm(word key);
void name_comm(word key, const char *name);
RARE int fail_collective(const struct thread *thread, int error);

// comm_ids.c

uint64_t to_id(uint64_t hash);
void add_world(int rank, int size);
bool add_self(word key);
void add_duplicate(struct thread *thread, int call, word parent, word key, const char *name);
void add_child(struct thread *thread, int call, word parent, word made);
void add_spawned(struct thread *thread, int call, word made);
void add_parents(void);
void add_connected(struct thread *thread, int call, word made);
void add_by_members(int call, uint64_t seed, word made);

// A key is a handle that is never 0.
INLINE word file_key(word handle)
{
	return handle | 1ULL << 63;
}

INLINE word key_of(word handle)
{
	return file_key(handle & abi.handle_mask);
}

INLINE word handle_at(word array, size_t index)
{
	typedef uint32_t __attribute__((may_alias)) narrow;
	return abi.handle_mask == UINT32_MAX ? ((narrow *)array)[index] : ((word *)array)[index];
}

INLINE word key_at(word pointer)
{
	return file_key(handle_at(pointer, 0));
}

INLINE size_t spread(word value, size_t buckets)
{
	return (value * 0x9e3779b97f4a7c15) >> (64 - __builtin_ctzl(buckets));
}

// find_comm gives an entry with id 0 for a communicator that is not followed.
INLINE struct comm *find_comm(word key)
{
	size_t slot = comm_hints[spread(key, COMM_HINTS)];
	if (unlikely(comm_keys[slot] != key))
		return find_comm_slowly(key);
	return &tables.comms[slot];
}

// messages.c

enum { SEND, RECEIVE }; // a thread's two ops

// Room for the statuses that the application does not want and the probe does.
enum { OWN_STATUSES = 16, MAX_STATUS_SIZE = 8 };
struct statuses {
	_Alignas(8) int ints[OWN_STATUSES * MAX_STATUS_SIZE];
};

void forget_handles(void);
void describe_message(struct op *op, word key, int64_t count, word type, int peer, int tag);
void describe_polled_probe(struct thread *thread, word key, int peer, int tag);
void describe_access(struct thread *thread, word key, int peer);

// The bytes of a message or a collective, or -1 if they are not known.
int64_t message_bytes(int64_t count, word type);
int64_t data_of_own(const struct comm *comm, word counts, size_t width, word type);
int64_t data_of(const struct comm *comm, int64_t count, word type);
int64_t data_listed(const struct comm *comm, int members, word counts, size_t width, word type);
int64_t data_of_types(const struct comm *comm, word counts, size_t width, word types);

INLINE int peers_of(const struct comm *comm)
{
	return comm->remote_size ? comm->remote_size : comm->size;
}

INLINE int64_t data_of_each(const struct comm *comm, int64_t count, word type)
{
	return data_of(comm, (uint64_t)count * peers_of(comm), type);
}

INLINE bool is_root(const struct comm *comm, int root)
{
	return root == comm->rank && !comm->remote_size;
}

INLINE int64_t balance(int64_t sent, int64_t expected)
{
	return likely((sent | expected) >= 0) ? sent - expected : UNSIZED;
}

// The program's own reduction may take any time over a few bytes.
INLINE int64_t reduced(int64_t bytes)
{
	return unlikely(has_own_reductions) && bytes ? -1 : bytes;
}

INLINE int peer_of(int rank)
{
	if (likely(rank >= 0))
		return rank;
	return rank == abi.any_source ? ANY : NONE;
}

INLINE bool is_wildcard(const struct op *op)
{
	return op->peer == ANY || op->tag == ANY;
}

// status_for makes sure that a receive from any source, or of any tag, will say which it was.
INLINE word status_for(struct thread *thread, word status, struct statuses *own)
{
	return is_wildcard(&thread->ops[RECEIVE]) && status == abi.status_ignore ? (word)own : status;
}

// windows.c

bool fetches_again(const struct thread *thread, word place, int64_t count, word type);
bool adds_nothing(word op, word buffer, int64_t count, word type, word frame);

// traffic.c. The four after the first need the lock.

bool open_traffic(void);
void add_sent(const struct op *op, int change);
void add_received_from(uint64_t comm, int peer, int tag);
void add_received(const struct op *op, word status);
void forget_traffic(uint64_t comm);
void count_send(const struct op *op);
void count_receive(const struct op *op, word status);

// requests.c

enum { OTHER = 0, SENDS = 1, RECEIVES = 2, PERSISTENT = 4, NO_STATUS = 8, CANCELLED = 16, AWAITED = 32, WILDCARD = 64 };
enum { NEEDS_STATUS = CANCELLED | WILDCARD };

// The requests that one Wait or Test names.
struct wait {
	struct link *first;
	uint32_t flags; // of them all together; AWAITED if any is active
};

// repeater is the thread whose failed test was the last thing to happen to any request.
extern struct thread *repeater;

bool open_requests(void);
void track(const struct thread *thread, word request, int call, const struct op *op, int flags);
void track_message(const struct thread *thread, word request, int call, int flags, word key, int64_t count, word type, int peer, int tag);
void track_collective(struct thread *thread, word request, int call, int flags);
void start_requests(int count, word requests);
void free_request(word request);
void cancel_request(word request);
struct wait mark_requests(struct thread *thread, int count, word requests);
struct wait find_polled(const struct thread *thread);
void remember_poll(struct thread *thread, struct wait wait, int count, word requests);
bool finish_all(struct wait wait, word statuses, bool done);
bool finish_some(struct wait wait, word requests, word statuses, int count, const int *indices);

// These follow PyTorch's operations, of which several may have one key. All take the lock.
enum { BUCKET = 128 }; // of DDP's gradients
void track_work(const struct thread *thread, word key, int call, const struct op *op, int flags);
bool move_work(word from, word to);
bool has_work(word key);
bool await_work(const struct thread *thread, word key, struct request *copy);
bool await_buckets(const struct thread *thread);
bool end_work(word key, bool completed, int source, struct op *op);

// statuses_for returns the statuses to pass to MPI, which is to fill in count of them.
INLINE word statuses_for(struct wait wait, word statuses, int count, struct statuses *own)
{
	return unlikely(wait.flags & NEEDS_STATUS) && statuses == abi.status_ignore && count <= OWN_STATUSES ? (word)own : statuses;
}

INLINE bool is_between_fetches(const struct thread *thread)
{
	return local.fetch_run == thread->changes + 1;
}

// stamp names the thread's present wait or run of polls, as Thread.Stamp does in Go.
INLINE uint64_t stamp(const struct thread *thread)
{
	return ((thread->changes + 1) << 22) + thread->tid;
}

INLINE void begin(struct thread *thread, int call)
{
	thread->changes++;
	IN_ORDER();
	thread->call = call;
}

#pragma GCC visibility pop
