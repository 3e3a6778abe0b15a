// System calls and strings without the C library. Everything outside mpi/ and torch/ is
// built on these alone, because it also runs where no loader has set the
// library up: see start.c. That code must hold no pointer in static data.
#pragma once

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>

#pragma GCC visibility push(hidden)

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)

// sys(name, arguments...) returns the result or -errno, and leaves errno alone.
#define sys(...) SYS_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYS_PADDED(name, a, b, c, d, e, f, ...) \
	system_call(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
long system_call(long number, long a, long b, long c, long d, long e, long f);

// Descriptors from here up cannot be mistaken for a standard stream, nor be in
// the way when the forwarder's are put in their places.
enum { FIRST_PRIVATE_FD = 10 };

int move_up(long fd);
int open_file(const char *path, int flags);
size_t read_file(const char *path, char *buffer, size_t size);
void close_from(int first);
void detach_streams(int first_other);
bool is_there(const char *path);
void *allocate(size_t size);
void *allocate_shared(size_t size);
void release(void *memory, size_t size);
bool fork_orphanage(void);
void wait_for(long child);
void unbind(void);
uint64_t set_signal_mask(uint64_t mask);
uint64_t now_ns(void);
int64_t now_ms(void);
void nap(void);
struct timespec time_until(int64_t ms);
_Noreturn void quit(int status);

// A folder that is being read. The caller closes fd.
struct listing {
	int fd;
	long size, at;
	_Alignas(8) char entries[2048];
};

void open_listing(struct listing *listing, const char *path);
long next_number(struct listing *listing);

// A path or other short text. What does not fit is dropped, and sets cut.
struct text {
	size_t size;
	bool cut;
	char chars[512];
};

void append(struct text *text, const char *string);
void append_number(struct text *text, uint64_t number);
uint64_t parse_number(const char *string);
size_t length(const char *string);
bool equal(const char *a, const char *b);
const char *after_prefix(const char *string, const char *prefix);
const char *after_text(const char *string, const char *text);
uint64_t number_after(const char *string, const char *label);
char *put(char *to, const char *string);
void copy_string(char *to, size_t size, const char *from);
uint64_t mix(uint64_t hash, uint64_t value);
uint64_t mix_string(uint64_t hash, const char *string);

// A list is strings that follow each other: "one\0" "two\0".
#define FOR_EACH(item, list) for (const char *item = (list); *item; item += length(item) + 1)
bool has_any_prefix(const char *string, const char *list);

const char *variable(char **env, const char *name);
char **with_variable(char **env, const char *name, const char *value);

void *memset(void *to, int byte, size_t size);
void *memcpy(void *to, const void *from, size_t size);

#pragma GCC visibility pop
