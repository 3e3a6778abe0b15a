#include "system.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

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

void *allocate(size_t size)
{
	long address = sys(mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	return address < 0 ? NULL : (void *)address;
}

void release(void *memory, size_t size)
{
	sys(munmap, memory, size);
}

// fork_quietly runs no atfork handler, and the child's end raises no SIGCHLD.
long fork_quietly(void)
{
	long child = sys(clone, 0);
	return child == -EINVAL ? sys(clone, SIGCHLD) : child; // emulators insist on the signal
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

int64_t now_ms(void)
{
	struct timespec now = {0};
	sys(clock_gettime, CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void quit(int status)
{
	for (;;)
		sys(exit_group, status);
}
