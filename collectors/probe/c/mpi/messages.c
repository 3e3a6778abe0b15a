// Describing the operation that a thread is about to start.
#include "record.h"

static uint64_t epoch;

// forget_handles runs when the handle of a datatype or communicator may come to
// mean another.
void forget_handles(void)
{
	__atomic_add_fetch(&epoch, 1, __ATOMIC_RELAXED);
}

static RARE void begin_epoch(void)
{
	memset(&local.known, 0, sizeof local.known);
	local.known.epoch = epoch;
}

static RARE int64_t ask_type_size(word type)
{
	// A bad handle is left for the application's own call to report.
	int size = -1;
	if (type && type != abi.type_null && (type & abi.type_mask) == abi.type_kind)
		mpi.Type_size(type, &size);
	return size;
}

INLINE int64_t size_of(word type)
{
	struct sized_type *cached = &local.known.types[spread(type, CACHED_TYPES)];
	if (unlikely(cached->handle != type))
		*cached = (struct sized_type){type, ask_type_size(type)};
	return cached->size;
}

INLINE int64_t bytes_of(int64_t count, word type)
{
	if (unlikely(count <= 0))
		return count < 0 ? -1 : 0;
	type &= abi.handle_mask;
	if (unlikely(local.known.last_type.handle != type))
		local.known.last_type = (struct sized_type){type, size_of(type)};
	int64_t size = local.known.last_type.size;
	return unlikely(size < 0) ? -1 : (int64_t)((uint64_t)count * size);
}

INLINE void refresh_handles(void)
{
	if (unlikely(local.known.epoch != epoch))
		begin_epoch();
}

int64_t message_bytes(int64_t count, word type)
{
	refresh_handles();
	return bytes_of(count, type);
}

// Of a communicator that is not followed, it is not known which arguments count.
int64_t data_of(const struct comm *comm, int64_t count, word type)
{
	refresh_handles();
	return likely(comm->id) ? bytes_of(count, type) : -1;
}

INLINE int64_t count_at(word counts, size_t width, int index)
{
	return width == sizeof(int) ? ((int *)counts)[index] : ((int64_t *)counts)[index];
}

int64_t data_of_own(const struct comm *comm, word counts, size_t width, word type)
{
	return counts && comm->id ? data_of(comm, count_at(counts, width, comm->rank), type) : -1;
}

int64_t data_listed(const struct comm *comm, int members, word counts, size_t width, word type)
{
	uint64_t total = 0;
	for (int i = 0; counts && i < members; i++)
		total += count_at(counts, width, i);
	return data_of(comm, total, type);
}

int64_t data_of_types(const struct comm *comm, word counts, size_t width, word types)
{
	int64_t total = comm->id && counts && types ? 0 : -1;
	for (int i = 0; total >= 0 && i < peers_of(comm); i++) {
		int64_t bytes = data_of(comm, count_at(counts, width, i), handle_at(types, i));
		total = bytes < 0 ? -1 : total + bytes;
	}
	return total;
}

// Most messages have the communicator and the datatype of the one before.
void describe_message(struct op *op, word key, int64_t count, word type, int peer, int tag)
{
	refresh_handles();
	if (unlikely(local.known.last_key != key)) {
		local.known.last_comm = find_comm(key)->id;
		local.known.last_key = key;
	}
	op->bytes = bytes_of(count, type);
	op->comm = local.known.last_comm;
	op->position = 0;
	op->peer = peer_of(peer);
	op->tag = tag < 0 ? ANY : tag;
}

// Of a run of different probes only the last is kept, and the run is marked as cut.
void describe_polled_probe(struct thread *thread, word key, int peer, int tag)
{
	struct op *last = &thread->ops[RECEIVE], op;
	describe_message(&op, key, -1, 0, peer, tag);
	op.position = stamp(thread);
	if (last->position == op.position && (last->comm != op.comm || last->peer != op.peer || last->tag != op.tag))
		thread->missed = op.position;
	*last = op;
}

void describe_access(struct thread *thread, word key, int peer)
{
	thread->ops[SEND] = (struct op){.comm = find_comm(key)->id, .bytes = -1, .peer = peer, .tag = NONE};
}
