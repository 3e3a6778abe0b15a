// Counting the messages to and from each peer, which is how a diagnosis rules out
// a message in flight.
#include "record.h"

// Entries are packed at the start of the page's table, so that readers copy
// little. The index is private, and counts slots from 1 so that 0 ends a chain.
enum { BUCKETS = 1024 };
static uint16_t buckets[BUCKETS], next[MAX_TRAFFIC + 1], first_free;

INLINE uint16_t *bucket_of(uint64_t comm, int peer)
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
	unsigned slot = first_free;
	if (slot) {
		first_free = next[slot];
	} else if (page->header.traffic_used < MAX_TRAFFIC) {
		slot = page->header.traffic_used + 1;
	} else {
		cut(CUT_TRAFFIC);
		return &uncounted;
	}
	page->traffic[slot - 1] = (struct traffic){.comm = comm, .peer = peer, .last_tag = NONE};
	if (slot > page->header.traffic_used)
		STORE(page->header.traffic_used, slot);
	next[slot] = *bucket_of(comm, peer);
	*bucket_of(comm, peer) = slot;
	return &page->traffic[slot - 1];
}

INLINE struct traffic *entry_of(uint64_t comm, int peer)
{
	for (unsigned slot = *bucket_of(comm, peer); slot; slot = next[slot]) {
		struct traffic *entry = &page->traffic[slot - 1];
		if (likely(entry->comm == comm && entry->peer == peer))
			return entry;
	}
	return add_entry(comm, peer);
}

void add_sent(const struct op *op, int change)
{
	if (op->peer == NONE)
		return;
	struct traffic *entry = entry_of(op->comm, op->peer);
	entry->sent += change;
	entry->last_tag = op->tag;
}

void add_received(const struct op *op, word status)
{
	int peer = op->peer;
	if (peer == ANY && status != abi.status_ignore)
		peer = peer_of(((int *)status)[abi.status_source]);
	if (peer != NONE)
		entry_of(op->comm, peer)->received++;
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
	for (unsigned slot = 1; slot <= page->header.traffic_used; slot++) {
		struct traffic *entry = &page->traffic[slot - 1];
		if (entry->comm != comm)
			continue;
		uint16_t *link = bucket_of(comm, entry->peer);
		while (*link && *link != slot)
			link = &next[*link];
		*link = next[slot];
		entry->comm = 0;
		next[slot] = first_free;
		first_free = slot;
	}
}
