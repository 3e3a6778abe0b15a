// Counting the messages to and from each peer, which is how a diagnosis rules out
// a message in flight.
#include "record.h"

// Entries are packed at the start of the page's table, so that readers copy
// little. The index is private.
enum { BUCKETS = 1024 };
static struct traffic *buckets[BUCKETS], *chains[MAX_TRAFFIC], *first_free;

// next_of is what follows an entry in its bucket, or among the free.
INLINE struct traffic **next_of(const struct traffic *entry)
{
	return &chains[entry - page->traffic];
}

INLINE struct traffic **bucket_of(uint64_t comm, int peer)
{
	return &buckets[(comm + (unsigned)peer) % BUCKETS];
}

static bool is_in_page(uint64_t comm)
{
	for (uint32_t slot = 0; comm && slot < page->header.comms_used; slot++)
		if (page->comms[slot].id == comm)
			return true;
	return false;
}

static RARE struct traffic *add_entry(uint64_t comm, int peer)
{
	static struct traffic uncounted;
	if (!is_in_page(comm)) {
		if (!comm)
			cut(CUT_TRAFFIC);
		return &uncounted;
	}
	struct traffic *entry = first_free;
	uint32_t used = page->header.traffic_used;
	if (entry) {
		first_free = *next_of(entry);
	} else if (used < MAX_TRAFFIC) {
		entry = &page->traffic[used++];
	} else {
		cut(CUT_TRAFFIC);
		return &uncounted;
	}
	*entry = (struct traffic){.comm = comm, .peer = peer, .last_tag = NONE};
	STORE(page->header.traffic_used, used);
	*next_of(entry) = *bucket_of(comm, peer);
	return *bucket_of(comm, peer) = entry;
}

INLINE struct traffic *entry_of(uint64_t comm, int peer)
{
	for (struct traffic *entry = *bucket_of(comm, peer); likely(entry); entry = *next_of(entry))
		if (likely(entry->comm == comm && entry->peer == peer))
			return entry;
	return add_entry(comm, peer);
}

void add_sent(const struct op *op, int change)
{
	if (unlikely(op->peer == NONE))
		return;
	struct traffic *entry = entry_of(op->comm, op->peer);
	entry->sent += change;
	entry->last_tag = op->tag;
}

void add_received_from(uint64_t comm, int peer)
{
	if (likely(peer != NONE))
		entry_of(comm, peer)->received++;
}

void add_received(const struct op *op, word status)
{
	int peer = op->peer;
	if (peer == ANY && status != abi.status_ignore)
		peer = peer_of(((int *)status)[abi.status_source]);
	add_received_from(op->comm, peer);
}

void count_send(const struct op *op)
{
	lock();
	add_sent(op, 1);
	unlock();
}

void count_receive(const struct op *op, word status)
{
	lock();
	add_received(op, status);
	unlock();
}

void forget_traffic(uint64_t comm)
{
	for (uint32_t slot = 0; slot < page->header.traffic_used; slot++) {
		struct traffic *entry = &page->traffic[slot];
		if (entry->comm != comm)
			continue;
		struct traffic **at = bucket_of(comm, entry->peer);
		while (*at && *at != entry)
			at = next_of(*at);
		*at = *next_of(entry);
		entry->comm = 0;
		*next_of(entry) = first_free;
		first_free = entry;
	}
}
