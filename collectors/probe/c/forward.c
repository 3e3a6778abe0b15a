// The forwarder: a process that copies a rank's output to where it was going,
// and to the rings. The job depends on it, so it waits for nothing but the
// original reader, and no failure to record stops the copying.
#include "rank.h"

#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <time.h>

enum {
	TICK_MS = 1000,
	CHUNK = 32 << 10,
	// The most that a pipe can hold. A drain stops there, even if a child of the
	// rank goes on writing.
	MAX_BACKLOG = 1 << 20,
};

// What the forwarder sleeps on: the streams, then these.
enum { POKE = STREAMS, HOLDER, CLAIMER, EVENTS };

struct forwarder {
	struct header *header;
	const char *path;
	struct pollfd events[EVENTS];
	struct process holder;
	bool holder_gone, claimer_gone;
	uint64_t trimmed[STREAMS];
	struct keeper keeper;
};

static void stop_watching(struct forwarder *self, int event)
{
	sys(close, self->events[event].fd);
	self->events[event].fd = -1;
}

// pass_on fails only if nobody reads any more. What a full disk refuses is lost,
// as it would have been.
static bool pass_on(int fd, const char *data, long size)
{
	while (size > 0) {
		long written = sys(write, fd, data, size);
		if (written == -EAGAIN) {
			struct pollfd writable = {.fd = fd, .events = POLLOUT};
			sys(ppoll, &writable, 1, NULL, NULL, 8);
		} else if (written > 0) {
			data += written;
			size -= written;
		} else if (written != -EINTR) {
			return written != -EPIPE;
		}
	}
	return true;
}

// copy moves one chunk, and returns its size. Closing both sides shows the reader
// the end of the stream, or the rank a broken pipe.
static long copy(struct forwarder *self, int stream)
{
	if (self->events[stream].fd < 0)
		return 0;
	char chunk[CHUNK];
	struct ring *ring = &self->header->rings[stream];
	long size = sys(read, self->events[stream].fd, chunk, sizeof chunk);
	if (size == -EAGAIN || size == -EINTR)
		return 0;
	if (size > 0) {
		ring_append(ring, stream, chunk, size);
		if (pass_on(1 + stream, chunk, size))
			return size;
	}
	STORE(ring->state, RING_CLOSED);
	stop_watching(self, stream);
	sys(close, 1 + stream);
	return 0;
}

static void answer_drain(struct forwarder *self)
{
	uint32_t asked = LOAD(self->header->drain_asked);
	if (asked == self->header->drain_done)
		return;
	for (int stream = 0; stream < STREAMS; stream++) {
		long total = 0, size;
		while (total <= MAX_BACKLOG && (size = copy(self, stream)) > 0)
			total += size;
	}
	STORE(self->header->drain_done, asked);
	sys(futex, &self->header->drain_done, FUTEX_WAKE, INT_MAX);
}

// check_processes follows the claim, and notes the end of a holder that had no
// chance to. Before Linux 5.3 there is no pidfd, and the tick finds out.
static void check_processes(struct forwarder *self)
{
	struct header *header = self->header;
	if (self->holder.pid != header->holder.pid || self->holder.start != header->holder.start) {
		stop_watching(self, HOLDER);
		self->holder = header->holder;
		self->holder_gone = false;
		self->events[HOLDER].fd = move_up(sys(pidfd_open, self->holder.pid));
	}
	if (!self->holder_gone && (self->events[HOLDER].revents || !is_alive(self->holder))) {
		if (is_alive(self->holder))
			return; // the event was the previous holder's
		uint32_t end = how_it_ended(self->holder, self->events[HOLDER].fd);
		if (!LOAD(header->exit) && header->holder.pid == self->holder.pid)
			STORE(header->exit, end);
		self->holder_gone = true;
		stop_watching(self, HOLDER);
		touch(self->path);
	}
	if (!self->claimer_gone && !is_alive(header->claimer)) {
		self->claimer_gone = true;
		stop_watching(self, CLAIMER);
	}
}

static void tick(struct forwarder *self)
{
	if (self->events[HOLDER].fd < 0 || self->events[CLAIMER].fd < 0)
		check_processes(self);
	for (int stream = 0; stream < STREAMS; stream++)
		ring_trim(&self->header->rings[stream], stream, &self->trimmed[stream]);
	// A rank that has been let go needs no collector, and its step may be killed at any moment.
	if (!self->header->disowned && !LOAD(self->header->released))
		keep_collector(&self->keeper, false);
}

static void handle_events(struct forwarder *self)
{
	struct pollfd *events = self->events;
	if (events[POKE].revents) {
		struct signalfd_siginfo poke;
		sys(read, events[POKE].fd, &poke, sizeof poke);
	}
	// First, because the status is there only until the launcher has waited.
	if (events[POKE].revents || events[HOLDER].revents || events[CLAIMER].revents)
		check_processes(self);
	for (int stream = 0; stream < STREAMS; stream++)
		if (events[stream].revents)
			copy(self, stream);
	answer_drain(self);
}

static void watch(struct forwarder *self)
{
	for (int event = 0; event < EVENTS; event++)
		self->events[event] = (struct pollfd){.fd = -1, .events = POLLIN};
	for (int stream = 0; stream < STREAMS; stream++)
		if (self->header->rings[stream].state == RING_OPEN)
			self->events[stream].fd = FD_SOURCES + stream;
	uint64_t poke = 1ULL << (SIGURG - 1);
	self->events[POKE].fd = move_up(sys(signalfd4, -1, &poke, sizeof poke, SFD_NONBLOCK));
	self->events[CLAIMER].fd = move_up(sys(pidfd_open, self->header->claimer.pid));
	check_processes(self);
}

static bool has_work(const struct forwarder *self)
{
	return self->events[0].fd >= 0 || self->events[1].fd >= 0 || !self->holder_gone || !self->claimer_gone;
}

void forward(char **env, const char *path)
{
	struct page *page = map_page(FD_PAGE);
	if (!page)
		quit(1);
	sys(prctl, PR_SET_NAME, FORWARDER_NAME);
	sys(chdir, "/");
	struct forwarder self = {.header = &page->header, .path = path, .keeper = {.env = env, .lock = -1}};
	watch(&self);
	answer_drain(&self);

	for (int64_t next_tick = 0; has_work(&self);) {
		int64_t now = now_ms();
		if (now >= next_tick) {
			tick(&self);
			next_tick = now + TICK_MS;
			continue;
		}
		struct timespec timeout = {(next_tick - now) / 1000, (next_tick - now) % 1000 * 1000000};
		sys(ppoll, self.events, EVENTS, &timeout, NULL, 8);
		handle_events(&self);
	}
	// A page that is still there needs a collector to deliver and remove it.
	if (sys(faccessat, AT_FDCWD, path, 0) == 0)
		keep_collector(&self.keeper, true);
	touch(path);
	quit(0);
}
