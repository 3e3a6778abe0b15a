// The writing side of the rings. They are sparse and never mapped: they take
// memory only while the collector is behind, and a full file system is a gap.
#include "rank.h"

#include <linux/falloc.h>

long ring_place(int stream, uint64_t offset)
{
	return RING_OFFSET + stream * RING_SIZE + offset % RING_SIZE;
}

// before_wrap is how much of size fits between offset and the ring's end.
size_t before_wrap(uint64_t offset, size_t size)
{
	size_t room = RING_SIZE - offset % RING_SIZE;
	return size < room ? size : room;
}

static void raise_floor(struct ring *ring, uint64_t floor)
{
	if (floor > ring->floor)
		__atomic_store_n(&ring->floor, floor, __ATOMIC_SEQ_CST);
}

// ring_skip leaves a gap.
void ring_skip(struct ring *ring, uint64_t size)
{
	raise_floor(ring, ring->head + size);
	STORE(ring->head, ring->head + size);
}

// A tar archive can overrun the ring before the collector has seen its header, and
// the files in it may be text.
static bool starts_archive(const char *data, size_t size)
{
	enum { MAGIC_AT = 257, HEADER = 512 };
	return size >= HEADER && !data[MAGIC_AT - 1] && after_prefix(data + MAGIC_AT, "ustar");
}

// ring_append takes the page's descriptor, and returns how much of the data it could keep.
size_t ring_append(struct page *page, int fd, int stream, const char *data, size_t size)
{
	struct ring *ring = &page->header.rings[stream];
	uint64_t start = ring->head, head = start, end = head + size;
	if (starts_archive(data, size))
		page->annex.binary[stream] = 1;
	if (end > RING_SIZE)
		raise_floor(ring, end - RING_SIZE);
	while (head < end) {
		long written = sys(pwrite64, fd, data, before_wrap(head, end - head), ring_place(stream, head));
		if (written <= 0) {
			raise_floor(ring, end);
			break;
		}
		head += written;
		data += written;
	}
	STORE(ring->head, end);
	return head - start;
}

// ring_trim gives back the memory of what the collector no longer needs. Only
// the process that appends may call it, or the forwarder for a rank that does.
void ring_trim(struct ring *ring, int stream, uint64_t *trimmed)
{
	uint64_t head = ring->head, committed = LOAD(ring->committed);
	uint64_t sent = committed < head ? committed : head;
	uint64_t end = sent < KEPT_OUTPUT ? 0 : (sent - KEPT_OUTPUT) / TRIM_UNIT * TRIM_UNIT;
	if (end <= *trimmed)
		return;
	raise_floor(ring, end);
	// The places of older bytes hold newer ones by now.
	uint64_t start = head > RING_SIZE && head - RING_SIZE > *trimmed ? head - RING_SIZE : *trimmed;
	while (start < end) {
		size_t size = before_wrap(start, end - start);
		sys(fallocate, FD_PAGE, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, ring_place(stream, start), size);
		start += size;
	}
	*trimmed = end;
}
