// The relay copies a rank's pipes and terminals to where they were going, and to
// the rings. It waits for nothing but the original reader, and no failure to
// record stops the copying.
//
// It can be killed at any instruction. What it holds is in shared memory, and the
// forwarder starts another that goes on from the very byte.
#include "forward.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

enum {
	// The most that a pipe can hold. A drain stops there, even if a child of the
	// rank goes on writing.
	MAX_BACKLOG = 1 << 20,
	PIECES_IN_TURN = 16,
};

// A pipe keeps each write of up to PIPE_BUF within one page, so the relay takes a
// page at a time and passes it on in one write: other writers to the same reader
// then cannot tear it. Only a pipe with room for a single page can tell where one ends.
//
// Splicing onward would be shorter, but gives each small write a page of the
// reader's pipe to itself, which is then full after sixteen lines.
void open_sieves(struct relay *relay)
{
	for (int stream = 0; stream < STREAMS; stream++) {
		int ends[2] = {-1, -1};
		struct stat source;
		if (is_relayed(relay->page, stream) && sys(fstat, FD_SOURCES + stream, &source) == 0 && S_ISFIFO(source.st_mode))
			sys(pipe2, ends, O_CLOEXEC | O_NONBLOCK);
		for (int end = 0; end < 2; end++)
			relay->sieves[stream][end] = move_up(ends[end]);
		sys(fcntl, relay->sieves[stream][1], F_SETPIPE_SZ, PIPE_BUF);
	}
}

static long make_move(struct relay *relay, int doing, int stream, int fd, char *bytes, size_t size)
{
	struct move *move = &relay->transit->move;
	struct passage *passage = &relay->transit->passages[stream];
	uint64_t *position = doing == READING ? &passage->taken : &passage->passed;
	uint64_t *count = doing == READING ? &relay->read : &relay->written;
	*move = (struct move){RESTING, stream, *position, *count};
	STORE(move->doing, doing);
	long moved = doing == READING ? sys(read, fd, bytes, size) : sys(write, fd, bytes, size);
	if (moved > 0) {
		*position += moved;
		*count += moved;
	}
	STORE(move->doing, RESTING);
	return moved;
}

// settle_last_move finds out how far a killed relay came with its last system
// call. The kernel counted the bytes, and keeps the count until it is reaped.
void settle_last_move(struct transit *transit, int io_fd)
{
	struct move *move = &transit->move;
	char text[512] = {0};
	if (move->doing != RESTING && sys(pread64, io_fd, text, sizeof text - 1, 0) > 0) {
		struct passage *passage = &transit->passages[move->stream];
		uint64_t moved = number_after(text, move->doing == READING ? "rchar: " : "wchar: ") - move->count;
		if (moved <= PIECE)
			*(move->doing == READING ? &passage->taken : &passage->passed) = move->position + moved;
	}
	move->doing = RESTING;
}

static bool holds(const struct relay *relay, int stream)
{
	return relay->transit->passages[stream].passed < relay->transit->passages[stream].taken;
}

static void record(struct relay *relay, int stream)
{
	struct passage *passage = &relay->transit->passages[stream];
	struct ring *ring = &relay->page->header.rings[stream];
	if (ring->head >= passage->first && ring->head < passage->taken)
		relay->written += ring_append(relay->page, FD_PAGE, stream, passage->bytes + (ring->head - passage->first), passage->taken - ring->head);
}

static void end_stream(struct relay *relay, int stream)
{
	STORE(relay->page->header.rings[stream].state, RING_CLOSED);
}

// take reports whether there is a piece to pass on.
static bool take(struct relay *relay, int stream)
{
	struct passage *passage = &relay->transit->passages[stream];
	if (holds(relay, stream))
		return true;
	passage->first = passage->taken;
	int source = FD_SOURCES + stream, *sieve = relay->sieves[stream];
	long sieved = sys(splice, source, NULL, sieve[1], NULL, PIECE, SPLICE_F_NONBLOCK);
	bool direct = sieved < 0 && sieved != -EAGAIN;
	long size = make_move(relay, READING, stream, direct ? source : sieve[0], passage->bytes, PIECE);
	if (size <= 0 && (direct ? size != -EAGAIN : sieved == 0))
		end_stream(relay, stream);
	record(relay, stream);
	return size > 0;
}

static short readiness(int fd, struct timespec *timeout)
{
	struct pollfd event = {.fd = fd, .events = POLLOUT};
	sys(ppoll, &event, 1, timeout, NULL, 8);
	return event.revents;
}

// copy moves up to that many bytes. Unless it must, it does not wait for a reader,
// which may itself be waiting for the other stream.
static void copy(struct relay *relay, int stream, uint64_t most, bool must)
{
	struct passage *passage = &relay->transit->passages[stream];
	uint64_t end = passage->passed + most;
	while (is_relayed(relay->page, stream) && passage->passed < end && take(relay, stream)) {
		if (!must && !readiness(1 + stream, &(struct timespec){0}))
			return;
		long written = make_move(relay, WRITING, stream, 1 + stream, passage->bytes + (passage->passed - passage->first),
					 passage->taken - passage->passed);
		if (written == -EAGAIN)
			readiness(1 + stream, NULL);
		else if (written <= 0 && written != -EINTR)
			end_stream(relay, stream); // the rank then gets the same error
	}
}

static void answer_drain(struct relay *relay)
{
	struct header *header = &relay->page->header;
	uint32_t asked = LOAD(header->drain_asked);
	if (asked == header->drain_done)
		return;
	for (int stream = 0; stream < STREAMS; stream++)
		copy(relay, stream, MAX_BACKLOG + PIECE, true);
	STORE(header->drain_done, asked);
	sys(futex, &header->drain_done, FUTEX_WAKE, INT_MAX);
}

static unsigned open_streams(const struct relay *relay)
{
	return is_relayed(relay->page, 0) + 2 * is_relayed(relay->page, 1);
}

// await_work sleeps until a stream can move or has lost its reader, or a signal comes.
static void await_work(struct relay *relay, int64_t until)
{
	struct pollfd events[2 * STREAMS + 1] = {[2 * STREAMS] = {.fd = relay->signals, .events = POLLIN}};
	for (int stream = 0; stream < STREAMS; stream++) {
		bool open = is_relayed(relay->page, stream), full = holds(relay, stream);
		events[stream] = (struct pollfd){.fd = open && !full ? FD_SOURCES + stream : -1, .events = POLLIN};
		events[STREAMS + stream] = (struct pollfd){.fd = open ? 1 + stream : -1, .events = full ? POLLOUT : 0};
	}
	struct timespec timeout = until ? time_until(until) : (struct timespec){0};
	sys(ppoll, events, COUNT(events), until ? &timeout : NULL, NULL, 8);
	for (int stream = 0; stream < STREAMS; stream++) {
		if (events[STREAMS + stream].revents & (POLLERR | POLLHUP))
			end_stream(relay, stream);
		else if (events[stream].revents || events[STREAMS + stream].revents)
			copy(relay, stream, PIECES_IN_TURN * PIPE_BUF, false);
	}
	struct signalfd_siginfo poke;
	if (events[2 * STREAMS].revents && sys(read, relay->signals, &poke, sizeof poke) > 0)
		relay->read += sizeof poke;
}

// run_relay returns when a stream ends, since the forwarder has it open too and
// must close it. forwarder is 0 if this process is the forwarder itself, and
// until is 0 for no limit.
enum relay_end run_relay(struct relay *relay, long forwarder, int64_t until)
{
	unsigned streams = open_streams(relay);
	for (int stream = 0; stream < STREAMS; stream++) {
		if (is_relayed(relay->page, stream))
			record(relay, stream);
		copy(relay, stream, PIECE, false); // what an earlier relay left
	}
	for (;; await_work(relay, until)) {
		answer_drain(relay);
		for (int stream = 0; stream < STREAMS; stream++)
			if (is_relayed(relay->page, stream))
				ring_trim(&relay->page->header.rings[stream], stream, &relay->transit->trimmed[stream]);
		if (forwarder && sys(getppid) != forwarder)
			return ORPHANED;
		if (open_streams(relay) != streams || !streams)
			return STREAM_ENDED;
		if (until && now_ms() >= until)
			return TIME_UP;
	}
}
