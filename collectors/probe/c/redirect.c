// The rank's side of the forwarder: starting it, pointing stdout and stderr at
// its relay, and waiting for that to catch up.
#include "rank.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/stat.h>

struct channel {
	int forwarder_end, rank_end; // negative if there is none
};

static void close_channel(struct channel *channel)
{
	sys(close, channel->forwarder_end);
	sys(close, channel->rank_end);
	*channel = (struct channel){-1, -1};
}

static bool is_terminal(int fd)
{
	struct termios modes;
	return sys(ioctl, fd, TCGETS, &modes) == 0;
}

// A terminal is replaced by one, or stdio would stop flushing each line. It is
// raw, because the original will still translate what reaches it.
static struct channel open_terminal(int original)
{
	struct channel channel = {open_file("/dev/ptmx", O_RDWR), -1};
	int locked = 0;
	unsigned number = 0;
	struct termios modes;
	if (sys(ioctl, channel.forwarder_end, TIOCSPTLCK, &locked) < 0 ||
	    sys(ioctl, channel.forwarder_end, TIOCGPTN, &number) < 0 || sys(ioctl, original, TCGETS, &modes) < 0)
		return channel;
	struct text path = {0};
	append(&path, "/dev/pts/");
	append_number(&path, number);
	channel.rank_end = open_file(path.chars, O_RDWR);
	modes.c_oflag &= ~OPOST;
	if (sys(ioctl, channel.rank_end, TCSETS, &modes) < 0)
		close_channel(&channel);
	uint16_t window[4];
	if (sys(ioctl, original, TIOCGWINSZ, window) == 0)
		sys(ioctl, channel.rank_end, TIOCSWINSZ, window);
	return channel;
}

static struct channel open_pipe(void)
{
	int ends[2] = {-1, -1};
	sys(pipe2, ends, O_CLOEXEC);
	return (struct channel){move_up(ends[0]), move_up(ends[1])};
}

static int reopen(long pid, int fd, int flags)
{
	return open_file(fd_path(pid, fd).chars, flags);
}

// open_for_reading_back fails for a file that the rank starts in the middle of.
static int open_for_reading_back(int original, long flags, off_t size)
{
	if (!(flags & O_APPEND) && sys(lseek, original, 0, SEEK_CUR) != size)
		return -1;
	int fd = reopen(sys(getpid), original, O_RDONLY | O_NONBLOCK);
	sys(fcntl, fd, F_SETFL, O_NOATIME);
	sys(lseek, fd, size, SEEK_SET);
	return fd;
}

// Shells, editors and debuggers need the very terminal that controls them, or
// that they read from. One that a launcher made for the rank is neither.
static bool is_users_terminal(int fd)
{
	int session;
	return is_terminal(0) || sys(ioctl, fd, TIOCGSID, &session) == 0;
}

// A rank of PyTorch's shares its parent's file or terminal with the others.
static bool is_for_tapping(const struct page *page, int fd)
{
	struct stat own, parents;
	if (!page->annex.large || sys(fstat, fd, &own) < 0 || sys(newfstatat, AT_FDCWD, fd_path(sys(getppid), fd).chars, &parents, 0) < 0)
		return false;
	return own.st_dev == parents.st_dev && own.st_ino == parents.st_ino && (S_ISREG(own.st_mode) || is_terminal(fd));
}

// open_channel returns the stream's route. Only a pipe or a launcher's terminal
// has a stand-in that the rank cannot tell from it.
static uint32_t open_channel(struct channel *channel, int original)
{
	struct stat info;
	long flags = sys(fcntl, original, F_GETFL);
	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || sys(fstat, original, &info) < 0)
		return ROUTE_NONE;
	if (S_ISREG(info.st_mode)) {
		channel->forwarder_end = open_for_reading_back(original, flags, info.st_size);
		return channel->forwarder_end < 0 ? ROUTE_UNREAD_FILE : ROUTE_FILE;
	}
	bool terminal = is_terminal(original);
	if (terminal && is_users_terminal(original))
		return ROUTE_TERMINAL;
	if (!terminal && (!S_ISFIFO(info.st_mode) || (flags & O_ACCMODE) != O_WRONLY || (flags & O_DIRECT)))
		return ROUTE_DEVICE;
	*channel = terminal ? open_terminal(original) : open_pipe();
	if (channel->rank_end < 0 || sys(fcntl, channel->forwarder_end, F_SETFL, O_NONBLOCK) < 0) {
		close_channel(channel);
		return ROUTE_NONE;
	}
	sys(fcntl, channel->rank_end, F_SETFL, flags & (O_NONBLOCK | O_APPEND));
	return ROUTE_RELAYED;
}

// file_id is 0 for a descriptor that is not open.
uint64_t file_id(int fd)
{
	struct stat info;
	return sys(fstat, fd, &info) < 0 ? 0 : mix(mix(0, info.st_dev), info.st_ino);
}

// become_forwarder keeps no descriptor that it does not need: a launcher waits
// until the last copy of each is closed.
static _Noreturn void become_forwarder(struct claim *claim, int page_fd, const struct channel *channels)
{
	sys(setsid); // to outlive a kill of the rank's process group
	unbind();
	sys(close, 0);
	sys(dup3, page_fd, FD_PAGE, 0);
	for (int i = 0; i < STREAMS; i++) {
		if (sys(dup3, channels[i].forwarder_end, FD_SOURCES + i, 0) < 0)
			sys(close, FD_SOURCES + i);
		if (channels[i].rank_end < 0)
			sys(close, 1 + i);
	}
	close_from(FD_SOURCES + STREAMS);

	// The exec sheds the application's memory and name. It works without, too.
	char **env = with_variable(claim->env, "LD_PRELOAD", NULL);
	const char *argv[] = {FORWARDER_NAME, claim->path.chars, NULL};
	sys(execve, claim->library, argv, env);
	forward(env, claim->path.chars, NULL);
}

// spawn starts the forwarder with every signal blocked, and it keeps them so.
static void spawn(struct claim *claim, int page_fd, const struct channel *channels)
{
	uint64_t mask = set_signal_mask(~0ULL);
	if (fork_orphanage()) {
		long forwarder = sys(clone, SIGCHLD);
		if (forwarder == 0)
			become_forwarder(claim, page_fd, channels);
		if (forwarder > 0)
			claim->page->header.forwarder = identify(forwarder);
		quit(0);
	}
	set_signal_mask(mask);
}

// start_forwarder also publishes the page. With no stream to record, the forwarder
// still keeps a collector running and records how the rank ends.
void start_forwarder(struct claim *claim, int page_fd, bool for_torch)
{
	struct page *page = claim->page;
	struct channel channels[STREAMS] = {{-1, -1}, {-1, -1}};
	// Streams that lead to one place share a channel, which keeps their order.
	bool joined = file_id(1) && file_id(1) == file_id(2);
	const char *output = variable(claim->env, "RANKWATCH_OUTPUT");
	for (int i = 0; i < (joined ? 1 : STREAMS) && (!*output || equal(output, "on")); i++) {
		bool tapped = for_torch && is_for_tapping(page, 1 + i);
		page->annex.routes[i] = tapped ? ROUTE_TAPPED : open_channel(&channels[i], 1 + i);
		page->annex.channels[i] = file_id(tapped ? 1 + i : channels[i].rank_end);
		page->header.rings[i].state = tapped || channels[i].forwarder_end >= 0 ? RING_OPEN : RING_OFF;
	}
	STORE(page->header.magic, MAGIC);
	spawn(claim, page_fd, channels);

	// Nothing is redirected until the relay has shown that it runs. It may have
	// found by then that a stream has no reader.
	bool running = page->header.forwarder.pid && drain(page, 0);
	for (int i = 0; i < STREAMS; i++) {
		int stream = joined ? 0 : i;
		if (!running)
			page->header.rings[i].state = RING_OFF;
		else if (is_relayed(page, stream))
			sys(dup3, channels[stream].rank_end, 1 + i, 0);
	}
	for (int i = 0; i < STREAMS; i++)
		close_channel(&channels[i]);
	touch(claim->path.chars);
}

// restore_streams gives this process back the streams that it had.
void restore_streams(struct page *page)
{
	drain(page, 0);
	for (int stream = 0; stream < STREAMS; stream++) {
		int original = is_relayed(page, stream) ? reopen(page->header.forwarder.pid, 1 + stream, O_WRONLY | O_NONBLOCK) : -1;
		for (int fd = 1; fd <= STREAMS && original >= 0; fd++) {
			if (file_id(fd) != page->annex.channels[stream])
				continue;
			sys(fcntl, original, F_SETFL, sys(fcntl, fd, F_GETFL));
			sys(dup3, original, fd, 0);
		}
		sys(close, original);
	}
}

// poke makes a forwarder or relay look at the page. SIGURG harms no other process
// that might have come by its pid.
void poke(struct process process)
{
	if (process.pid > 0)
		sys(kill, process.pid, SIGURG);
}

// drain waits until all that was written so far has reached the original
// descriptors, as the writes themselves would have. It fails if there is nobody
// to pass it on, or at the time until, unless that is 0.
bool drain(struct page *page, int64_t until)
{
	struct header *header = &page->header;
	if (!has_relayed(page))
		return true;
	uint32_t asked = __atomic_add_fetch(&header->drain_asked, 1, __ATOMIC_SEQ_CST);
	poke(page->annex.relay);
	// The two may be changing places, so they are looked for twice.
	for (int misses = 0; misses < 2 && (!until || now_ms() < until);) {
		uint32_t done = LOAD(header->drain_done);
		if ((int32_t)(done - asked) >= 0 || !has_relayed(page))
			return true;
		struct timespec timeout = {.tv_nsec = 50000000};
		if (sys(futex, &header->drain_done, FUTEX_WAIT, done, &timeout) != -ETIMEDOUT)
			continue;
		misses = is_alive(header->forwarder) || is_alive(page->annex.relay) ? 0 : misses + 1;
		if (status_of(page->annex.relay.pid).state == 'T')
			sys(kill, page->annex.relay.pid, SIGCONT);
	}
	return false;
}

static void drain_until(struct page *page, int64_t until)
{
	if (now_ms() < until)
		drain(page, until);
}

// drain_neighbours gives up in time, as they may be another launch's, with a reader that has stopped.
void drain_neighbours(const struct claim *claim)
{
	visit_neighbours(claim, drain_until, now_ms() + 1000);
}
