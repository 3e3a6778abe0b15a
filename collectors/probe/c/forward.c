// The forwarder: a process that records how a rank ends, keeps a collector
// running, and stands by the relay, its child, through which the rank's output goes.
//
// Both hold the same descriptors, so the death of either shows neither to the
// rank nor to its reader. The forwarder starts another relay; a relay becomes
// the forwarder and does the same.
#include "forward.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

// It is not named after rankwatch, so that `pkill rankwatch` leaves one of the two.
#define RELAY_NAME "output-relay"

enum { TICK_MS = 1000, FOLLOW_MS = 200, DYING_MS = 200, REPORT_POLL_MS = 10, HEAD_START_MS = 50 };

// What the forwarder sleeps on.
enum { SIGNALS, HOLDER, CLAIMER, EVENTS };

struct forwarder {
	struct page *page;
	struct text path;
	char *title; // its command line, if that is its own to change
	size_t title_size;
	struct pollfd events[EVENTS];
	struct process holder;
	bool holder_gone, claimer_gone;
	struct keeper keeper;
	struct follower follower;
	struct witness witness;
	struct relay relay;
	long relay_pid;
	int relay_io, relay_stops;
	bool closed[STREAMS];
};

static void stop_watching(struct forwarder *self, int event)
{
	sys(close, self->events[event].fd);
	self->events[event].fd = -1;
}

static void take_name(struct forwarder *self, const char *name)
{
	sys(prctl, PR_SET_NAME, name);
	memset(self->title, 0, self->title_size);
	if (self->title_size)
		copy_string(self->title, self->title_size, name);
}

// make_room lets what a killed rank wrote last reach a slow reader's pipe at once,
// since a scheduler may be about to kill the relay too.
static void make_room(struct forwarder *self)
{
	for (int stream = 0; stream < STREAMS; stream++) {
		struct passage *passage = &self->relay.transit->passages[stream];
		if (is_relayed(self->page, stream) && passage->passed < passage->taken)
			sys(fcntl, 1 + stream, F_SETPIPE_SZ, 4 * sys(fcntl, 1 + stream, F_GETPIPE_SZ));
	}
}

// check_processes follows the claim, and notes the end of a holder that had no
// chance to. Before Linux 5.3 there is no pidfd, and the tick finds out.
static void check_processes(struct forwarder *self)
{
	struct header *header = &self->page->header;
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
		if (!LOAD(header->exit) && header->holder.pid == self->holder.pid) {
			witness_death(&self->witness, self->page, end);
			make_room(self);
			STORE(header->exit, end);
		}
		self->holder_gone = true;
		stop_watching(self, HOLDER);
		touch(self->path.chars);
	}
	if (!self->claimer_gone && !is_alive(header->claimer)) {
		self->claimer_gone = true;
		stop_watching(self, CLAIMER);
	}
}

static void await_events(struct forwarder *self, int64_t until)
{
	struct pollfd *events = self->events;
	struct timespec timeout = time_until(until);
	if (sys(ppoll, events, EVENTS, &timeout, NULL, 8) <= 0)
		return;
	struct signalfd_siginfo signals[8];
	long size = events[SIGNALS].revents ? sys(read, events[SIGNALS].fd, signals, sizeof signals) : 0;
	for (long i = 0; i < size / (long)sizeof *signals; i++)
		if (signals[i].ssi_signo != SIGURG && signals[i].ssi_signo != SIGCHLD)
			STORE(self->page->fate.signalled_at, now_ns());
	// At once, because the status is there only until the launcher has waited.
	check_processes(self);
}

// witness_first comes before a stream is closed. Hydra's daemon exits on that, and Slurm then kills
// what is left of the step. A rank's streams end just before it can be seen to be dead.
static void witness_first(struct forwarder *self)
{
	if (!self->witness.step_is_killed || !self->page->fate.launcher.pid)
		return;
	check_processes(self);
	for (int64_t until = now_ms() + DYING_MS; !self->holder_gone && status_of(self->holder.pid).exiting && now_ms() < until;)
		await_events(self, until);
	see_to_report(&self->witness, self->page, &self->keeper);
}

// close_ended shows the reader the end of a stream, or the rank a broken pipe.
static void close_ended(struct forwarder *self)
{
	for (int stream = 0; stream < STREAMS; stream++) {
		if (self->page->annex.routes[stream] != ROUTE_RELAYED || is_relayed(self->page, stream) || self->closed[stream])
			continue;
		sys(close, FD_SOURCES + stream);
		sys(close, 1 + stream);
		self->closed[stream] = true;
	}
}

static void reap_relay(struct forwarder *self)
{
	siginfo_t info = {0};
	if (self->relay_pid <= 0 || sys(waitid, P_PID, self->relay_pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || !info.si_pid)
		return;
	settle_last_move(self->relay.transit, self->relay_io);
	sys(close, self->relay_io);
	wait_for(self->relay_pid);
	self->relay_pid = 0;
	witness_first(self);
}

// be_relay returns only if the forwarder has died, and this process is to be it.
static void be_relay(struct forwarder *self, long forwarder)
{
	sys(prctl, PR_SET_PDEATHSIG, SIGURG);
	self->relay.read = self->relay.written = 0;
	enum relay_end end = run_relay(&self->relay, forwarder, 0);
	if (end == STREAM_ENDED && sys(getppid) == forwarder) {
		sys(kill, forwarder, SIGCONT); // if it has been stopped, it holds the stream open
		quit(0);
	}
	self->page->header.forwarder = identify(sys(getpid));
	self->keeper.child = 0;
}

// start_relay reports false if there can be no further process just now.
static bool start_relay(struct forwarder *self)
{
	long forwarder = sys(getpid), relay;
	// The child has its name from birth, as the forwarder may be killed by name at any moment.
	take_name(self, RELAY_NAME);
	while ((relay = sys(clone, SIGCHLD)) == 0) {
		be_relay(self, forwarder);
		close_ended(self);
		forwarder = sys(getpid);
	}
	take_name(self, FORWARDER_NAME);
	if (relay < 0)
		return false;
	self->relay_pid = relay;
	self->relay_io = open_file(proc_path(relay, "io").chars, O_RDONLY);
	self->page->annex.relay = identify(relay);
	poke(self->page->annex.relay); // a drain may have been asked of the one before
	return true;
}

// keep_relay does the relay's work itself, for a moment, if it cannot start one.
static void keep_relay(struct forwarder *self)
{
	reap_relay(self);
	if (self->relay_pid > 0)
		return;
	close_ended(self);
	if (has_relayed(self->page) && !start_relay(self)) {
		self->page->annex.relay = self->page->header.forwarder;
		run_relay(&self->relay, 0, now_ms() + FOLLOW_MS);
		close_ended(self);
	}
}

static void tick(struct forwarder *self)
{
	struct header *header = &self->page->header;
	if (self->events[HOLDER].fd < 0 || self->events[CLAIMER].fd < 0)
		check_processes(self);
	for (int stream = 0; stream < STREAMS; stream++) {
		uint64_t *trimmed = &self->relay.transit->trimmed[stream];
		if (!is_relayed(self->page, stream))
			ring_trim(&header->rings[stream], stream, trimmed);
		else if (LOAD(header->rings[stream].committed) >= *trimmed + TRIM_UNIT + KEPT_OUTPUT)
			poke(self->page->annex.relay);
	}
	count_memory_kills(&self->witness);
	wake_if_stopped(&self->relay_stops, self->relay_pid);
	// A rank that has been let go needs no collector, and its step may be killed at any moment.
	if (!header->disowned && !LOAD(header->released))
		keep_collector(&self->keeper, false);
}

static bool rank_has_gone(const struct forwarder *self)
{
	return (self->holder_gone && self->claimer_gone) || LOAD(self->page->header.disowned) == DISOWNED_WITHDRAWN;
}

static bool set_up(struct forwarder *self, char **env)
{
	self->relay = (struct relay){.page = self->page, .transit = allocate_shared(sizeof(struct transit))};
	// The last three reach this process only when all of a job's get them.
	uint64_t signals = 1ULL << (SIGURG - 1) | 1ULL << (SIGCHLD - 1) | 1ULL << (SIGTERM - 1) | 1ULL << (SIGINT - 1) | 1ULL << (SIGHUP - 1);
	self->relay.signals = move_up(sys(signalfd4, -1, &signals, sizeof signals, SFD_NONBLOCK));
	if (!self->relay.transit || self->relay.signals < 0)
		return false;
	sys(rt_sigaction, SIGCHLD, (uint64_t[4]){0}, NULL, 8); // the rank may have been ignoring it
	for (int event = 0; event < EVENTS; event++)
		self->events[event] = (struct pollfd){.fd = -1, .events = POLLIN};
	self->events[SIGNALS].fd = self->relay.signals;
	self->events[CLAIMER].fd = move_up(sys(pidfd_open, self->page->header.claimer.pid));
	begin_witnessing(&self->witness, env);
	check_processes(self);
	open_sieves(&self->relay);
	begin_following(&self->follower, &self->relay, variable(env, "RANKWATCH_DIR"));
	begin_keeping(&self->keeper, env);
	return true;
}

// title is the memory of the command line, or NULL.
void forward(char **env, const char *path, char *title)
{
	struct forwarder self = {.page = map_page(FD_PAGE), .title = title};
	append(&self.path, path);
	self.title_size = title ? path + length(path) + 1 - title : 0;
	sys(chdir, "/");
	if (!self.page || !set_up(&self, env))
		quit(1);
	// With no relay to begin with, the rank's streams are left alone.
	if (has_relayed(self.page) && !start_relay(&self))
		quit(1);
	take_name(&self, FORWARDER_NAME);

	// Under an mpirun a collector is waiting already, and needs a moment to take the lock.
	for (int64_t next_tick = *variable(env, "RANKWATCH_LAUNCH") ? now_ms() + HEAD_START_MS : 0;;) {
		keep_relay(&self);
		bool following = follow_files(&self.follower, &self.relay, rank_has_gone(&self) || LOAD(self.page->annex.ending));
		bool reporting = see_to_report(&self.witness, self.page, &self.keeper);
		if (!reporting && !following && self.relay_pid <= 0 && !has_relayed(self.page) && rank_has_gone(&self))
			break;
		int64_t now = now_ms();
		if (now >= next_tick) {
			tick(&self);
			next_tick = now + TICK_MS;
		}
		bool relaying = self.relay_pid <= 0 && has_relayed(self.page);
		await_events(&self, relaying ? now : reporting ? now + REPORT_POLL_MS : following ? now + FOLLOW_MS : next_tick);
	}
	// A page that is still there needs a collector to deliver and remove it.
	if (sys(faccessat, AT_FDCWD, self.path.chars, 0) == 0)
		keep_collector(&self.keeper, true);
	touch(self.path.chars);
	quit(0);
}
