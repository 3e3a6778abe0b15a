// Following each MPI_Request, and each Work of PyTorch's, from the call that makes
// it to the one that completes it.
#include "record.h"

// The private half of a request's slot in the page.
struct link {
	word handle;
	struct request *request;
	uint64_t *post;
	struct link **bucket;
	struct link *next;	   // in its bucket, or among the free
	struct link *next_awaited; // in the wait that names it
	int index;		   // in that wait's array
	uint32_t flags;
};

// A handle may be in a bucket more than once: libraries give one handle to many
// operations that completed at once, and reuse one before the thread that
// completed it has got here. The newest comes first.
enum { BUCKETS = 8192 };
static struct link *links, *buckets[BUCKETS], *first_free;
static uint32_t starts;
struct thread *repeater;

bool open_requests(void)
{
	return (links = allocate_sparse(tables.max_requests * sizeof *links));
}

INLINE struct link *find(word handle, int unless_flags)
{
	struct link *link = buckets[spread(handle, BUCKETS)];
	while (link && unlikely(link->handle != handle || (link->flags & unless_flags)))
		link = link->next;
	return link;
}

static RARE struct link *new_link(void)
{
	uint32_t slot = page->header.requests_used;
	if (slot >= tables.max_requests || !HAS_MEMORY(tables.requests, slot) || !HAS_MEMORY(tables.posts, slot))
		return NULL;
	links[slot].request = &tables.requests[slot];
	links[slot].post = &tables.posts[slot];
	links[slot].request->state = REQUEST_FREE;
	page->header.requests_used++;
	return &links[slot];
}

INLINE void enlist(struct link *link, word handle)
{
	struct link **bucket = &buckets[spread(handle, BUCKETS)];
	link->handle = handle;
	link->bucket = bucket;
	link->next = *bucket;
	*bucket = link;
}

INLINE struct link *take_link(word handle, int flags)
{
	struct link *link = first_free;
	if (likely(link))
		first_free = link->next;
	else if (!(link = new_link()))
		return NULL;
	link->flags = flags;
	enlist(link, handle);
	return link;
}

INLINE void unlist(struct link *link)
{
	struct link **at = link->bucket;
	while (unlikely(*at != link))
		at = &(*at)->next;
	*at = link->next;
}

INLINE void free_link(struct link *link)
{
	link->next = first_free;
	first_free = link;
	link->request->state = REQUEST_FREE;
}

INLINE void drop(struct link *link)
{
	unlist(link);
	free_link(link);
}

// keep_unstarted leaves a freed request in the page for a while: its peer may wait for it.
static void keep_unstarted(struct link *link)
{
	static struct link *kept[8];
	static unsigned count;
	struct link **oldest = &kept[count++ % COUNT(kept)];
	unlist(link);
	if (*oldest)
		free_link(*oldest);
	*oldest = link;
}

// is_done tells a request that the library has marked as complete from birth.
INLINE bool is_done(word handle)
{
	return (handle & abi.done_mask) == abi.request_done;
}

INLINE void activate(struct request *request)
{
	STORE(repeater, NULL);
	request->order = ++starts;
	request->waiter = 0;
	IN_ORDER();
	request->state = REQUEST_ACTIVE;
}

INLINE struct link *follow_locked(const struct thread *thread, word handle, int call, struct op op, int flags)
{
	if ((flags & (SENDS | PERSISTENT)) == SENDS)
		add_sent(&op, 1);
	struct link *link = take_link(handle, flags);
	if (likely(link)) {
		struct request *request = link->request;
		request->op.comm = op.comm;
		request->op.position = op.position;
		request->op.bytes = op.bytes;
		request->op.peer = op.peer;
		request->op.tag = op.tag;
		request->call = call;
		*link->post = thread->site;
		if (flags & PERSISTENT) {
			request->order = 0;
			request->state = REQUEST_INACTIVE;
		} else {
			activate(request);
		}
	} else {
		cut(FULL_REQUESTS | CUT_PENDING | (flags & (RECEIVES | PERSISTENT) ? CUT_TRAFFIC : 0));
	}
	return link;
}

INLINE void follow(const struct thread *thread, word handle, int call, struct op op, int flags)
{
	lock();
	follow_locked(thread, handle, call, op, flags);
	unlock();
}

// track is for what is no message. It takes NULL for an operation of which nothing is known.
void track(const struct thread *thread, word pointer, int call, const struct op *op, int flags)
{
	static const struct op opaque = {.bytes = -1, .peer = NONE, .tag = NONE};
	word handle = handle_at(pointer, 0);
	if (!is_done(handle))
		follow(thread, handle, call, op ? *op : opaque, flags);
}

void track_message(const struct thread *thread, word pointer, int call, int flags, word key, int64_t count, word type, int peer, int tag)
{
	word handle = handle_at(pointer, 0);
	struct op op;
	if (!is_done(handle)) {
		describe_message(&op, key, count, type, peer, tag);
		follow(thread, handle, call, op, is_wildcard(&op) ? flags | WILDCARD : flags);
		return;
	}
	describe_message(&op, key, -1, 0, peer, tag);
	if ((flags & (SENDS | PERSISTENT)) == SENDS)
		count_send(&op);
	if (flags & RECEIVES)
		count_receive(&op, abi.status_ignore);
}

// Persistent collectives may be started in any order, so they have no position.
void track_collective(struct thread *thread, word pointer, int call, int flags)
{
	uint64_t position = flags & PERSISTENT ? 0 : thread->position;
	int64_t bytes = position && thread->ops[SEND].position == position ? thread->ops[SEND].bytes : -1;
	track(thread, pointer, call, &(struct op){thread->comm, position, bytes, thread->root, NONE}, flags);
}

void start_requests(int count, word handles)
{
	lock();
	for (int i = 0; i < count; i++) {
		struct link *link = find(handle_at(handles, i), 0);
		if (!link) {
			cut(CUT_PENDING | CUT_TRAFFIC);
			continue;
		}
		if (link->flags & SENDS)
			add_sent(&link->request->op, 1);
		activate(link->request);
	}
	unlock();
}

// A request that is freed while active goes on unseen.
void free_request(word pointer)
{
	lock();
	struct link *link = pointer ? find(handle_at(pointer, 0), AWAITED) : NULL;
	if (link && link->request->state >= REQUEST_ACTIVE && (link->flags & (RECEIVES | CANCELLED)))
		cut(CUT_PENDING | CUT_TRAFFIC);
	if (link && link->request->state == REQUEST_INACTIVE && !link->request->order)
		keep_unstarted(link);
	else if (link)
		drop(link);
	unlock();
}

void cancel_request(word pointer)
{
	lock();
	struct link *link = pointer ? find(handle_at(pointer, 0), 0) : NULL;
	if (link && link->request->state == REQUEST_ACTIVE) {
		STORE(repeater, NULL);
		link->flags |= CANCELLED;
		link->request->state = REQUEST_CANCELLED;
	}
	unlock();
}

INLINE void add_to_wait(struct wait *wait, struct link *link, int index)
{
	wait->flags |= link->flags |= AWAITED;
	link->index = index;
	link->next_awaited = wait->first;
	wait->first = link;
}

// mark_requests stamps the requests that the thread is about to wait for, and
// remembers them, as MPI will erase their handles.
struct wait mark_requests(struct thread *thread, int count, word handles)
{
	uint64_t waiter = stamp(thread);
	struct wait wait = {0};
	if (unlikely(!handles))
		return wait;
	lock();
	STORE(repeater, NULL);
	for (int i = 0; i < count; i++) {
		word handle = handle_at(handles, i);
		if (handle == abi.request_null)
			continue;
		if (is_done(handle)) {
			wait.flags |= AWAITED;
			continue;
		}
		struct link *link = find(handle, AWAITED);
		if (unlikely(!link)) {
			wait.flags |= AWAITED;
			thread->missed = waiter;
			continue;
		}
		if (unlikely(link->request->state < REQUEST_ACTIVE))
			continue;
		link->request->waiter = waiter;
		add_to_wait(&wait, link, i);
	}
	unlock();
	return wait;
}

void remember_poll(struct thread *thread, struct wait wait, int count, word handles)
{
	typedef uint32_t __attribute__((may_alias)) half;
	size_t size = (size_t)count * (abi.handle_mask == UINT32_MAX ? sizeof(half) : sizeof(word));
	// A callback's test must not take the place of the one that it is inside.
	if (!(wait.flags & AWAITED) || size > sizeof local.polled.handles || thread != local.thread || is_between_fetches(thread))
		return;
	local.polled.changes = thread->changes;
	local.polled.count = count;
	local.polled.flags = wait.flags;
	for (size_t i = 0; i < size / sizeof(half); i++)
		((half *)local.polled.handles)[i] = ((half *)handles)[i];
	STORE(repeater, thread);
}

// find_polled makes the wait of a repeated test, after it. A handle may have been
// given out again by then, so it goes by the stamp too.
struct wait find_polled(const struct thread *thread)
{
	struct wait wait = {.flags = AWAITED};
	lock();
	STORE(repeater, NULL);
	for (int i = 0; i < local.polled.count; i++) {
		word handle = handle_at((word)local.polled.handles, i);
		struct link *link = buckets[spread(handle, BUCKETS)];
		while (link && (link->handle != handle || link->flags & AWAITED || link->request->waiter != stamp(thread)))
			link = link->next;
		if (link && link->request->state >= REQUEST_ACTIVE)
			add_to_wait(&wait, link, i);
	}
	unlock();
	return wait;
}

// was_cancelled leaves the lock for a moment; the link is still marked as awaited.
static bool was_cancelled(word status)
{
	int cancelled = 0;
	unlock();
	if (status == abi.status_ignore || mpi.Test_cancelled(status, &cancelled) != 0)
		cut(CUT_TRAFFIC);
	lock();
	return cancelled;
}

// count_by_status is for a request whose status says what became of it.
static __attribute__((noinline)) void count_by_status(const struct link *link, word statuses, int index)
{
	word status = abi.status_ignore;
	if (statuses != abi.status_ignore && !(link->flags & NO_STATUS))
		status = statuses + (size_t)index * abi.status_size * sizeof(int);
	if (unlikely(link->flags & CANCELLED) && was_cancelled(status)) {
		if (link->flags & SENDS)
			add_sent(&link->request->op, -1);
	} else if (link->flags & RECEIVES) {
		add_received(&link->request->op, status);
	}
}

INLINE void complete(struct link *link, word statuses, int status_index)
{
	int flags = link->flags;
	if (unlikely(flags & NEEDS_STATUS))
		count_by_status(link, statuses, status_index);
	else if (flags & RECEIVES)
		add_received_from(link->request->op.comm, link->request->op.peer, link->request->op.tag);
	if (unlikely(flags & PERSISTENT)) {
		link->flags &= ~(CANCELLED | AWAITED);
		link->request->state = REQUEST_INACTIVE;
	} else {
		drop(link);
	}
}

// finish_all ends a wait in which all requests have completed, or none.
bool finish_all(struct wait wait, word statuses, bool done)
{
	lock();
	for (struct link *link = wait.first, *next; link; link = next) {
		next = link->next_awaited;
		if (done)
			complete(link, statuses, link->index);
		else
			link->flags &= ~AWAITED;
	}
	unlock();
	return done;
}

// position_in returns where the link's request is among the completed, or -1.
INLINE int position_in(const struct link *link, word handles, int count, const int *indices)
{
	if (count <= 0 || (!(link->flags & PERSISTENT) && handle_at(handles, link->index) == link->handle))
		return -1;
	for (int i = 0; i < count; i++)
		if (indices[i] == link->index)
			return i;
	return -1;
}

// finish_some ends a wait in which the requests at these indices have completed.
bool finish_some(struct wait wait, word handles, word statuses, int count, const int *indices)
{
	lock();
	for (struct link *link = wait.first, *next; link; link = next) {
		next = link->next_awaited;
		int position = position_in(link, handles, count, indices);
		if (position >= 0)
			complete(link, statuses, position);
		else
			link->flags &= ~AWAITED;
	}
	unlock();
	return count > 0;
}

// track_work counts a send at once, as for MPI. The thread waits for the operation until its next change.
void track_work(const struct thread *thread, word key, int call, const struct op *op, int flags)
{
	lock();
	struct link *link = follow_locked(thread, key, call, *op, flags);
	if (likely(link))
		link->request->waiter = stamp(thread);
	unlock();
}

// move_work reports whether any had the first key.
bool move_work(word from, word to)
{
	bool any = false;
	lock();
	for (struct link *link; from != to && (link = find(from, 0)); any = true) {
		unlist(link);
		enlist(link, to);
	}
	unlock();
	return any;
}

bool has_work(word key)
{
	lock();
	bool found = find(key, 0);
	unlock();
	return found;
}

bool await_work(const struct thread *thread, word key, struct request *copy)
{
	lock();
	struct link *link = find(key, 0);
	if (link) {
		// As it will be once the thread has begun.
		link->request->waiter = stamp(thread) + (1 << 22);
		*copy = *link->request;
	}
	unlock();
	return link;
}

bool await_buckets(const struct thread *thread)
{
	bool any = false;
	lock();
	for (uint32_t slot = 0; slot < page->header.requests_used; slot++) {
		if ((links[slot].flags & BUCKET) && links[slot].request->state == REQUEST_ACTIVE) {
			links[slot].request->waiter = stamp(thread) + (1 << 22);
			any = true;
		}
	}
	unlock();
	return any;
}

// end_work takes the source for a receive from any. It reports whether there was an operation, and gives one.
bool end_work(word key, bool completed, int source, struct op *op)
{
	bool any = false;
	lock();
	for (struct link *link; (link = find(key, 0)); any = true) {
		uint32_t flags = link->flags;
		*op = link->request->op;
		drop(link);
		IN_ORDER();
		if ((flags & (SENDS | RECEIVES)) && !completed)
			lose_track(0);
		else if (flags & RECEIVES)
			add_received_from(op->comm, op->peer == ANY ? source : op->peer, op->tag);
	}
	unlock();
	return any;
}
