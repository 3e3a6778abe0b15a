// The rank's side of the forwarder: starting it, pointing stdout and stderr at
// it, and waiting for it to catch up.
#include "rank.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>

struct channel {
	int forwarder_end, rank_end; // negative if the stream is left alone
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

static struct channel open_channel(int original)
{
	long flags = sys(fcntl, original, F_GETFL);
	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
		return (struct channel){-1, -1};
	struct channel channel = is_terminal(original) ? open_terminal(original) : open_pipe();
	if (channel.rank_end < 0 || sys(fcntl, channel.forwarder_end, F_SETFL, O_NONBLOCK) < 0)
		close_channel(&channel);
	return channel;
}

// Streams that lead to one file share a channel, which keeps their order.
static bool streams_are_joined(void)
{
	struct stat out, err;
	if (sys(fstat, 1, &out) < 0 || sys(fstat, 2, &err) < 0)
		return false;
	bool discarded = S_ISCHR(out.st_mode) && !is_terminal(1);
	return out.st_dev == err.st_dev && out.st_ino == err.st_ino && !discarded;
}

static bool wants_output(char **env)
{
	// Shells, editors and debuggers need their own terminal.
	bool interactive = is_terminal(0) && is_terminal(1);
	return !interactive && !equal(variable(env, "RANKWATCH_OUTPUT"), "off");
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
		if (sys(dup3, channels[i].forwarder_end, FD_SOURCES + i, 0) < 0) {
			sys(close, FD_SOURCES + i);
			sys(close, 1 + i);
		}
	}
	close_from(FD_SOURCES + STREAMS);

	// The exec sheds the application's memory and name. It works without, too.
	char **env = with_variable(claim->env, "LD_PRELOAD", NULL);
	const char *argv[] = {FORWARDER_NAME, claim->path.chars, NULL};
	sys(execve, claim->library, argv, env);
	forward(env, claim->path.chars);
}

// spawn forks twice, so that the application's wait does not see the forwarder.
// That starts with every signal blocked, and keeps them so.
static void spawn(struct claim *claim, int page_fd, const struct channel *channels)
{
	uint64_t mask = set_signal_mask(~0ULL);
	long child = fork_quietly();
	if (child == 0) {
		long forwarder = sys(clone, SIGCHLD);
		if (forwarder == 0)
			become_forwarder(claim, page_fd, channels);
		if (forwarder > 0)
			claim->page->header.forwarder = identify(forwarder);
		quit(0);
	}
	wait_for(child);
	set_signal_mask(mask);
}

// start_forwarder also publishes the page. With no stream to copy, the forwarder
// still keeps a collector running and records how the rank ends.
void start_forwarder(struct claim *claim, int page_fd)
{
	struct header *header = &claim->page->header;
	struct channel channels[STREAMS] = {{-1, -1}, {-1, -1}};
	bool joined = streams_are_joined();
	for (int i = 0; i < (joined ? 1 : STREAMS) && wants_output(claim->env); i++) {
		channels[i] = open_channel(1 + i);
		header->rings[i].state = channels[i].rank_end < 0 ? RING_OFF : RING_OPEN;
	}
	STORE(header->magic, MAGIC);
	spawn(claim, page_fd, channels);

	// Nothing is redirected until the forwarder has shown that it runs.
	bool running = drain(claim->page);
	for (int i = 0; i < STREAMS; i++) {
		if (running)
			sys(dup3, channels[joined ? 0 : i].rank_end, 1 + i, 0);
		else
			header->rings[i].state = RING_OFF;
	}
	for (int i = 0; i < STREAMS; i++)
		close_channel(&channels[i]);
	touch(claim->path.chars);
}

// poke_forwarder makes it look at the page. SIGURG harms no other process that
// might have come by its pid.
void poke_forwarder(struct page *page)
{
	if (page->header.forwarder.pid > 0)
		sys(kill, page->header.forwarder.pid, SIGURG);
}

// drain waits until all that was written so far has reached the original
// descriptors, as the writes themselves would have. It fails if the forwarder
// has gone.
bool drain(struct page *page)
{
	struct header *header = &page->header;
	if (LOAD(header->rings[0].state) != RING_OPEN && LOAD(header->rings[1].state) != RING_OPEN)
		return true;
	uint32_t asked = __atomic_add_fetch(&header->drain_asked, 1, __ATOMIC_SEQ_CST);
	poke_forwarder(page);
	for (;;) {
		uint32_t done = LOAD(header->drain_done);
		if ((int32_t)(done - asked) >= 0)
			return true;
		if (!is_alive(header->forwarder))
			return false;
		struct timespec timeout = {.tv_nsec = 50000000};
		sys(futex, &header->drain_done, FUTEX_WAIT, done, &timeout);
	}
}
