// Describing the operation that a thread is about to start.
#include "record.h"

static uint64_t type_epoch;

// forget_types runs when a datatype is freed, because its handle will be reused.
void forget_types(void)
{
	__atomic_add_fetch(&type_epoch, 1, __ATOMIC_RELAXED);
}

static RARE int64_t ask_type_size(word type)
{
	if (local.type_epoch != type_epoch) {
		memset(local.types, 0, sizeof local.types);
		local.type_epoch = type_epoch;
	}
	// A bad handle is left for the application's own call to report.
	int size = -1;
	if (type && type != abi.type_null)
		mpi.Type_size(type, &size);
	size_t slot = spread(type, CACHED_TYPES);
	local.types[slot].handle = type;
	return local.types[slot].size = size;
}

INLINE int64_t bytes_of(int64_t count, word type)
{
	if (count <= 0)
		return count < 0 ? -1 : 0;
	type &= abi.handle_mask;
	size_t slot = spread(type, CACHED_TYPES);
	int64_t size = local.types[slot].size;
	if (unlikely(local.types[slot].handle != type || local.type_epoch != type_epoch))
		size = ask_type_size(type);
	return size < 0 ? -1 : (int64_t)((uint64_t)count * size);
}

struct op describe_message(word key, int64_t count, word type, int peer, int tag)
{
	return (struct op){
		.comm = find_comm(key)->id,
		.bytes = bytes_of(count, type),
		.peer = peer_of(peer),
		.tag = tag < 0 ? ANY : tag,
	};
}

// Of a run of different probes only the last is kept, and the run is marked as cut.
void describe_polled_probe(struct thread *thread, word key, int peer, int tag)
{
	struct op *last = &thread->ops[RECEIVE], op = describe_message(key, -1, 0, peer, tag);
	op.position = stamp(thread);
	if (last->position == op.position && (last->comm != op.comm || last->peer != op.peer || last->tag != op.tag))
		thread->missed = op.position;
	*last = op;
}

void describe_access(struct thread *thread, word key, int peer)
{
	thread->ops[SEND] = (struct op){.comm = find_comm(key)->id, .bytes = -1, .peer = peer, .tag = NONE};
}
