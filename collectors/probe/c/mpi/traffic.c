// Counting the messages to and from each peer, which is how a diagnosis rules out
// a message in flight.
#include "record.h"

// Entries are packed at the start of the page's table, so that readers copy
// little. The index is private.
enum { BUCKETS = 4096 };
static struct traffic *buckets[BUCKETS], **chains, *first_free;

bool open_traffic(void)
{
	return (chains = allocate_sparse(tables.max_traffic * sizeof *chains));
}

// next_of is what follows an entry in its bucket, or among the free.
INLINE struct traffic **next_of(const struct traffic *entry)
{
	return &chains[entry - tables.traffic];
}

INLINE struct traffic **bucket_of(uint64_t comm, int peer)
{
	return &buckets[(comm + (unsigned)peer) % BUCKETS];
}

static struct traffic uncounted;

// add_tag adds what wire.TagWeight gives in Go.
INLINE void add_tag(const struct traffic *entry, bool sent, int tag, int change)
{
	if (unlikely(entry == &uncounted))
		return;
	struct tags *tags = &tables.tags[entry - tables.traffic];
	uint32_t weight = (tag + 3U) * 0x9e3779b1;
	*(sent ? &tags->sent : &tags->received) += change * (weight ^ weight >> 15);
}

static bool is_in_page(uint64_t comm)
{
	for (uint32_t slot = 0; comm && slot < page->header.comms_used; slot++)
		if (tables.comms[slot].id == comm)
			return true;
	return false;
}

static RARE struct traffic *add_entry(uint64_t comm, int peer)
{
	if (!is_in_page(comm)) {
		if (!comm)
			cut(CUT_TRAFFIC);
		return &uncounted;
	}
	struct traffic *entry = first_free;
	uint32_t used = page->header.traffic_used;
	if (entry) {
		first_free = *next_of(entry);
	} else if (used < tables.max_traffic && HAS_MEMORY(tables.traffic, used) && HAS_MEMORY(tables.tags, used)) {
		entry = &tables.traffic[used++];
	} else {
		cut(CUT_TRAFFIC | FULL_TRAFFIC);
		return &uncounted;
	}
	*entry = (struct traffic){.comm = comm, .peer = peer, .last_tag = NONE};
	tables.tags[entry - tables.traffic] = (struct tags){0};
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
	add_tag(entry, true, op->tag, change);
}

void add_received_from(uint64_t comm, int peer, int tag)
{
	if (unlikely(peer == NONE))
		return;
	struct traffic *entry = entry_of(comm, peer);
	entry->received++;
	add_tag(entry, false, tag, 1);
}

// In every ABI a status has the tag after the source.
void add_received(const struct op *op, word status)
{
	int peer = op->peer, tag = op->tag;
	if (peer == ANY && status != abi.status_ignore)
		peer = peer_of(((int *)status)[abi.status_source]);
	if (tag == ANY && status != abi.status_ignore)
		tag = ((int *)status)[abi.status_source + 1];
	if (unlikely(tag == ANY) && peer != NONE)
		page->annex.exact_tags = 0;
	add_received_from(op->comm, peer, tag);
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
		struct traffic *entry = &tables.traffic[slot];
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
