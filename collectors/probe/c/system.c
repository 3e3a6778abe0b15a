#include "system.h"

#include <dirent.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

long system_call(long number, long a, long b, long c, long d, long e, long f)
{
#if defined(__x86_64__)
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
#elif defined(__aarch64__)
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
	__asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
	return x0;
#endif
}

// move_up renumbers a descriptor as a private one, and passes an error on.
int move_up(long fd)
{
	if (fd < 0)
		return fd;
	int moved = sys(fcntl, fd, F_DUPFD_CLOEXEC, FIRST_PRIVATE_FD);
	sys(close, fd);
	return moved;
}

int open_file(const char *path, int flags)
{
	return move_up(sys(openat, AT_FDCWD, path, flags | O_CLOEXEC | O_NOCTTY, 0600));
}

// read_file reads the start of a file in /proc, and ends it with a NUL.
size_t read_file(const char *path, char *buffer, size_t size)
{
	long fd = sys(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	long got = sys(read, fd, buffer, size - 1);
	sys(close, fd);
	if (got < 0)
		got = 0;
	buffer[got] = 0;
	return got;
}

void close_from(int first)
{
	if (sys(close_range, first, ~0U) == 0)
		return;
	// Before Linux 5.9. The limit may be a billion; inherited descriptors are low.
	struct rlimit limit = {.rlim_cur = 1024};
	sys(prlimit64, 0, RLIMIT_NOFILE, NULL, &limit);
	for (rlim_t fd = first; fd < limit.rlim_cur && fd < 65536; fd++)
		sys(close, fd);
}

// detach_streams gives a helper /dev/null for the job's streams, and closes the
// descriptors from first_other up.
void detach_streams(int first_other)
{
	for (int fd = 0; fd <= 2; fd++)
		sys(close, fd);
	close_from(first_other);
	sys(openat, AT_FDCWD, "/dev/null", O_RDWR);
	sys(dup, 0);
	sys(dup, 0);
}

bool is_there(const char *path)
{
	return sys(faccessat, AT_FDCWD, path, 4 /* R_OK */) == 0;
}

static void *map_memory(size_t size, int sharing)
{
	long address = sys(mmap, NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1);
	return address < 0 ? NULL : (void *)address;
}

void *allocate(size_t size)
{
	return map_memory(size, MAP_PRIVATE);
}

void *allocate_shared(size_t size)
{
	return map_memory(size, MAP_SHARED);
}

void release(void *memory, size_t size)
{
	sys(munmap, memory, size);
}

// fork_orphanage returns true in a child, which is to start a helper and quit, and
// false in the parent once it has. The application then has no child that it did
// not make: no atfork handler runs, no SIGCHLD comes, and a subreaper does not
// adopt the helper.
bool fork_orphanage(void)
{
	int adopts = 0;
	sys(prctl, PR_GET_CHILD_SUBREAPER, &adopts);
	if (adopts)
		sys(prctl, PR_SET_CHILD_SUBREAPER, 0);
	long child = sys(clone, 0);
	if (child == -EINVAL)
		child = sys(clone, SIGCHLD); // emulators insist on the signal
	if (child == 0)
		return true;
	wait_for(child);
	if (adopts)
		sys(prctl, PR_SET_CHILD_SUBREAPER, 1);
	return false;
}

void wait_for(long child)
{
	while (child > 0 && sys(wait4, child, NULL, __WALL) == -EINTR)
		;
}

// unbind lets a helper run on any of the job's cores, not just on the one where
// the rank that started it is polling.
void unbind(void)
{
	uint64_t all[128];
	memset(all, 0xff, sizeof all);
	sys(sched_setaffinity, 0, sizeof all, all);
}

uint64_t set_signal_mask(uint64_t mask)
{
	uint64_t old = 0;
	sys(rt_sigprocmask, SIG_SETMASK, &mask, &old, sizeof mask);
	return old;
}

uint64_t now_ns(void)
{
	struct timespec now = {0};
	sys(clock_gettime, CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t now_ms(void)
{
	return now_ns() / 1000000;
}

struct timespec time_until(int64_t ms)
{
	int64_t left = ms - now_ms();
	return left <= 0 ? (struct timespec){0} : (struct timespec){left / 1000, left % 1000 * 1000000};
}

void open_listing(struct listing *listing, const char *path)
{
	listing->fd = open_file(path, O_RDONLY | O_DIRECTORY);
	listing->size = listing->at = 0;
}

// next_number returns the next name that is a number, or 0 at the end.
long next_number(struct listing *listing)
{
	for (;;) {
		if (listing->at >= listing->size) {
			listing->at = 0;
			if ((listing->size = sys(getdents64, listing->fd, listing->entries, sizeof listing->entries)) <= 0)
				return 0;
		}
		const struct dirent64 *entry = (const struct dirent64 *)&listing->entries[listing->at];
		listing->at += entry->d_reclen;
		long number = parse_number(entry->d_name);
		if (number)
			return number;
	}
}

void nap(void)
{
	sys(nanosleep, &(struct timespec){.tv_nsec = 2000000}, NULL);
}

void quit(int status)
{
	for (;;)
		sys(exit_group, status);
}
