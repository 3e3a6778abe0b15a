// Copying what a PyTorch rank passes to write. Its launcher gives all ranks its own
// stdout, and in a file or a terminal nobody could tell afterwards who wrote what.
// This sees all of Python's output, and none of stdio's.
#include "rank.h"

bool taps_writes;

// The lock orders the rank's threads and children, and ends with a process that is killed. It
// is not waited for long: its holder may be stopped, or be this thread before a signal.
static bool take_turn(int file)
{
	for (int tries = 0; tries < 64; tries++) {
		struct flock turn = {.l_type = F_WRLCK, .l_start = RING_OFFSET, .l_len = 1};
		if (sys(fcntl, file, F_OFD_SETLK, &turn) != -EAGAIN)
			return true;
		sys(sched_yield);
	}
	return false;
}

// The page is opened each time, since a program may close any descriptor, and reuse its number.
static void copy_output(const struct claim *claim, int fd, const char *data, size_t size)
{
	struct page *page = claim->page;
	uint64_t target = file_id(fd);
	int stream = is_tapped(page, fd - 1) && page->annex.channels[fd - 1] == target ? fd - 1 : 0;
	if (!is_tapped(page, stream) || page->annex.channels[stream] != target)
		return;
	int file = open_page_file(claim->path.chars, page->header.forwarder.pid);
	if (file >= 0 && take_turn(file))
		ring_append(page, file, stream, data, size);
	else
		ring_skip(&page->header.rings[stream], size);
	// A fork on another thread may have a copy of the descriptor.
	sys(fcntl, file, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
	sys(close, file);
}

// A rank of torch.multiprocessing prints no traceback. It pickles one for its parent.
static void keep_traceback(const struct claim *claim, const char *data, size_t size)
{
	enum { AFTER_FRAME = 11, SHORT_TEXT = 0x8c, AFTER_TEXT = 2 };
	size_t start = AFTER_FRAME + ((uint8_t)data[AFTER_FRAME] == SHORT_TEXT ? 2 : 5), end = size - AFTER_TEXT;
	struct page *page = claim->page;
	if (!after_prefix(data + start, "Traceback (most recent call last):") || !page->annex.large || !is_self(page->header.holder))
		return;
	if (end - start > KEPT_OUTPUT)
		start = end - KEPT_OUTPUT;
	int file = open_page_file(claim->path.chars, page->header.forwarder.pid);
	if (sys(pwrite64, file, data + start, end - start, TRACEBACK_OFFSET) == (long)(end - start))
		STORE(page->torch.traceback_size, end - start);
	sys(close, file);
}

// tap takes what has been written.
void tap(const struct claim *claim, int fd, const char *data, size_t size)
{
	enum { PICKLE = 0x80, SHORTEST_TRACEBACK = 64 };
	if (!claim->page)
		return;
	if (fd != 1 && fd != 2) {
		if (size >= SHORTEST_TRACEBACK && (uint8_t)*data == PICKLE)
			keep_traceback(claim, data, size);
	} else if (is_tapped(claim->page, 0) || is_tapped(claim->page, 1)) {
		copy_output(claim, fd, data, size);
	}
}
