// Following each MPI_Request from the call that makes it to the one that
// completes it.
#include "record.h"

// The private half of a slot. Slots count from 1, so that 0 ends a chain.
struct link {
	word handle;
	int index;	   // in the array of the wait that names it
	uint32_t next;	   // in its bucket, or among the free
	uint32_t next_awaited; // in that wait
	uint32_t flags;
};

// A handle may be in a bucket more than once: libraries give one handle to many
// operations that completed at once, and reuse one before the thread that
// completed it has got here. The newest comes first.
enum { BUCKETS = 1024 };
static uint32_t buckets[BUCKETS], first_free;
static struct link links[MAX_REQUESTS + 1];
static uint32_t starts;

INLINE struct request *request_in(unsigned slot)
{
	return &page->requests[slot - 1];
}

INLINE unsigned find(word handle, int unless_flags)
{
	unsigned slot = buckets[spread(handle, BUCKETS)];
	while (slot && unlikely(links[slot].handle != handle || (links[slot].flags & unless_flags)))
		slot = links[slot].next;
	return slot;
}

INLINE unsigned take_slot(word handle, int flags)
{
	unsigned slot = first_free;
	if (likely(slot)) {
		first_free = links[slot].next;
	} else if (page->header.requests_used < MAX_REQUESTS) {
		page->requests[page->header.requests_used].state = REQUEST_FREE;
		slot = ++page->header.requests_used;
	} else {
		return 0;
	}
	uint32_t *bucket = &buckets[spread(handle, BUCKETS)];
	links[slot].handle = handle;
	links[slot].flags = flags;
	links[slot].next = *bucket;
	*bucket = slot;
	return slot;
}

INLINE void drop(unsigned slot)
{
	uint32_t *link = &buckets[spread(links[slot].handle, BUCKETS)];
	while (unlikely(*link != slot))
		link = &links[*link].next;
	*link = links[slot].next;
	links[slot].next = first_free;
	first_free = slot;
	request_in(slot)->state = REQUEST_FREE;
}

// is_done tells a request that the library has marked as complete from birth.
// MPICH's are of its built-in kind.
INLINE bool is_done(word handle)
{
	return handle == abi.request_done || (abi.handle_mask == UINT32_MAX && handle >> 30 == 1);
}

INLINE void activate(struct request *request)
{
	request->order = ++starts;
	request->waiter = 0;
	IN_ORDER();
	request->state = REQUEST_ACTIVE;
}

// track takes NULL for an operation of which nothing is known.
void track(word pointer, int call, const struct op *op, int flags)
{
	static const struct op opaque = {.bytes = -1, .peer = NONE, .tag = NONE};
	word handle = handle_at(pointer, 0);
	op = op ? op : &opaque;
	lock();
	if ((flags & (SENDS | PERSISTENT)) == SENDS)
		add_sent(op, 1);
	if (is_done(handle)) {
		if (flags & RECEIVES)
			add_received(op, abi.status_ignore);
		unlock();
		return;
	}
	unsigned slot = take_slot(handle, flags);
	if (likely(slot)) {
		struct request *request = request_in(slot);
		request->op = *op;
		request->call = call;
		if (flags & PERSISTENT)
			request->state = REQUEST_INACTIVE;
		else
			activate(request);
	} else {
		cut(flags & (RECEIVES | PERSISTENT) ? CUT_PENDING | CUT_TRAFFIC : CUT_PENDING);
	}
	unlock();
}

// Persistent collectives may be started in any order, so they have no position.
void track_collective(struct thread *thread, word pointer, int call, int flags)
{
	uint64_t position = flags & PERSISTENT ? 0 : thread->position;
	track(pointer, call, &(struct op){thread->comm, position, -1, thread->root, NONE}, flags);
}

void start_requests(int count, word handles)
{
	lock();
	for (int i = 0; i < count; i++) {
		unsigned slot = find(handle_at(handles, i), 0);
		if (!slot) {
			cut(CUT_PENDING | CUT_TRAFFIC);
			continue;
		}
		if (links[slot].flags & SENDS)
			add_sent(&request_in(slot)->op, 1);
		activate(request_in(slot));
	}
	unlock();
}

// A request that is freed while active goes on unseen.
void free_request(word pointer)
{
	lock();
	unsigned slot = pointer ? find(handle_at(pointer, 0), AWAITED) : 0;
	if (slot && request_in(slot)->state == REQUEST_ACTIVE && (links[slot].flags & (RECEIVES | CANCELLED)))
		cut(CUT_PENDING | CUT_TRAFFIC);
	if (slot)
		drop(slot);
	unlock();
}

void cancel_request(word pointer)
{
	lock();
	unsigned slot = pointer ? find(handle_at(pointer, 0), 0) : 0;
	if (slot)
		links[slot].flags |= CANCELLED;
	unlock();
}

// mark_requests stamps the requests that the thread is about to wait for, and
// remembers them, as MPI will erase their handles. It returns the statuses to
// pass to MPI.
word mark_requests(struct thread *thread, struct wait *wait, int count, word handles, word statuses, int status_count)
{
	uint64_t waiter = stamp(thread);
	bool needs_statuses = false;
	wait->handles = handles;
	wait->first = 0;
	wait->any_active = false;
	lock();
	for (int i = 0; i < count && handles; i++) {
		word handle = handle_at(handles, i);
		if (handle == abi.request_null)
			continue;
		unsigned slot = find(handle, AWAITED);
		if (slot && unlikely(request_in(slot)->state != REQUEST_ACTIVE))
			continue;
		wait->any_active = true;
		if (!slot) {
			if (!is_done(handle))
				thread->missed = waiter;
			continue;
		}
		struct link *link = &links[slot];
		request_in(slot)->waiter = waiter;
		needs_statuses |= request_in(slot)->op.peer == ANY || (link->flags & CANCELLED);
		link->flags |= AWAITED;
		link->index = i;
		link->next_awaited = wait->first;
		wait->first = slot;
	}
	unlock();
	bool substitute = needs_statuses && statuses == abi.status_ignore && status_count <= OWN_STATUSES;
	return wait->statuses = substitute ? (word)&wait->own : statuses;
}

// was_cancelled leaves the lock for a moment; the slot is still marked as awaited.
static RARE bool was_cancelled(word status)
{
	int cancelled = 0;
	unlock();
	if (status == abi.status_ignore || mpi.Test_cancelled(status, &cancelled) != 0)
		cut(CUT_TRAFFIC);
	lock();
	return cancelled;
}

INLINE void complete(const struct wait *wait, unsigned slot, int status_index)
{
	struct request *request = request_in(slot);
	int flags = links[slot].flags;
	word status = wait->statuses;
	if (flags & NO_STATUS)
		status = abi.status_ignore;
	else if (status != abi.status_ignore)
		status += (size_t)status_index * abi.status_size * sizeof(int);

	if (unlikely(flags & CANCELLED) && was_cancelled(status)) {
		if (flags & SENDS)
			add_sent(&request->op, -1);
	} else if (flags & RECEIVES) {
		add_received(&request->op, status);
	}
	if (flags & PERSISTENT) {
		links[slot].flags &= ~(CANCELLED | AWAITED);
		request->state = REQUEST_INACTIVE;
	} else {
		drop(slot);
	}
}

// finish_all ends a wait in which all requests have completed, or none.
bool finish_all(struct wait *wait, bool done)
{
	lock();
	for (unsigned slot = wait->first, next; slot; slot = next) {
		next = links[slot].next_awaited;
		if (done)
			complete(wait, slot, links[slot].index);
		else
			links[slot].flags &= ~AWAITED;
	}
	unlock();
	return done;
}

// position_in returns where the slot's request is among the completed, or -1.
static int position_in(const struct wait *wait, unsigned slot, int count, const int *indices)
{
	const struct link *link = &links[slot];
	if (!(link->flags & PERSISTENT) && handle_at(wait->handles, link->index) == link->handle)
		return -1;
	for (int i = 0; i < count; i++)
		if (indices[i] == link->index)
			return i;
	return -1;
}

// finish_some ends a wait in which the requests at these indices have completed.
bool finish_some(struct wait *wait, int count, const int *indices)
{
	lock();
	for (unsigned slot = wait->first, next; slot; slot = next) {
		next = links[slot].next_awaited;
		int position = position_in(wait, slot, count, indices);
		if (position >= 0)
			complete(wait, slot, position);
		else
			links[slot].flags &= ~AWAITED;
	}
	unlock();
	return count > 0;
}
