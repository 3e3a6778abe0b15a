// What the wrappers in wrappers.gen.c are made of.
#pragma once

#include "record.h"

INLINE void note_site(struct thread *thread, int call, word site, word frame)
{
	if (unlikely(local.fortran_site)) {
		site = local.fortran_site;
		local.fortran_site = 0;
	}
	thread->site = site;
	thread->frame = frame;
	thread->last_call = call;
}

// enter returns NULL if the call is not to be recorded: there is no page, or it
// is the library that calls, from inside another call. public is set if it was
// made by the name MPI_X, and not PMPI_X.
INLINE struct thread *enter(int call, word site, word frame, bool public)
{
	struct thread *thread = local.thread;
	if (unlikely(!thread || thread->call) && !(thread = enter_slowly(frame, public)))
		return NULL;
	note_site(thread, call, site, frame);
	return thread;
}

// leave comes before any counting: a receive must never look both counted and
// still waiting.
INLINE void leave(struct thread *thread, bool polls)
{
	thread->call = 0;
	IN_ORDER();
	if (!polls)
		thread->changes++;
}

INLINE void begin_collective_on(struct thread *thread, int call, struct comm *comm, int root, int64_t bytes)
{
	uint64_t position = comm->position + 1;
	comm->recent[position % RECENT_STEPS] = (struct step){call, root};
	if (likely(comm->id))
		tables.marks[comm - tables.comms].recent[position % RECENT_STEPS] = (struct mark){thread->site, bytes};
	IN_ORDER();
	comm->position = position;
	thread->comm = comm->id;
	thread->position = position;
	thread->root = root;
	begin(thread, call);
}

// The position tells these bytes from those of an earlier send.
INLINE void size_collective(struct thread *thread, const struct comm *comm, int64_t bytes)
{
	thread->ops[SEND].bytes = bytes;
	thread->ops[SEND].position = comm->position + 1;
}

INLINE void begin_collective(struct thread *thread, int call, word key, int root)
{
	begin_collective_on(thread, call, find_comm(key), root, UNSIZED);
}

// begin_unordered is for a call that is collective over no existing communicator.
INLINE void begin_unordered(struct thread *thread, int call)
{
	thread->comm = 0;
	thread->root = NONE;
	begin(thread, call);
}

// A poll changes nothing unless it succeeds.
INLINE void begin_poll(struct thread *thread, int call)
{
	thread->call = call;
}

INLINE void end_poll(struct thread *thread, int call, bool succeeded)
{
	if (succeeded) {
		thread->changes++;
		return;
	}
	thread->polls++;
	if (thread->poll_run != thread->changes + 1) {
		thread->poll_call = call;
		thread->poll_run = thread->changes + 1;
	}
}

INLINE void begin_access(struct thread *thread, int call, bool polls)
{
	if (polls)
		begin_poll(thread, call);
	else
		begin(thread, call);
}

INLINE void end_fetch(struct thread *thread, int call)
{
	end_poll(thread, call, false);
	local.fetch_run = thread->poll_run;
}

INLINE bool awaits_fetch(const struct thread *thread, int count, word requests)
{
	return unlikely(is_between_fetches(thread)) && count == 1 && requests && handle_at(requests, 0) == local.fetch_request;
}

#define RETURN_IF_POLLED(type) ({                                                     \
	typedef type __attribute__((may_alias)) handle;                               \
	_Pragma("GCC unroll 4") for (int i = 0; i < 4; i++) {                         \
		if (unlikely(((handle *)requests)[i] != ((handle *)local.polled.handles)[i])) \
			return false;                                                 \
		if (count == i + 1)                                                   \
			return true;                                                  \
	}                                                                             \
	for (int i = 4; i < count; i++)                                               \
		if (((handle *)requests)[i] != ((handle *)local.polled.handles)[i])   \
			return false;                                                 \
	return true;                                                                  \
})

// is_polled compares handles with the last test's. The first few have no loop, which would cost more than they do.
INLINE bool is_polled(int count, word requests)
{
	if (unlikely(!(abi.handle_mask >> 32)))
		RETURN_IF_POLLED(uint32_t);
	RETURN_IF_POLLED(word);
}

// repeating returns the thread if its test names the same requests as its last, which failed,
// and nothing has happened since. They then have its stamp, and need no look unless it succeeds.
INLINE struct thread *repeating(int count, word requests)
{
	struct thread *thread = LOAD(repeater);
	if (likely(thread && thread == local.thread && thread->changes == local.polled.changes && !thread->call) &&
	    likely(local.polled.count == count && requests && is_polled(count, requests)))
		return thread;
	return NULL;
}

// KEEP puts arguments on the stack, which costs less than a saved register for each.
#define KEEP(...) word kept[] = {__VA_ARGS__}; __asm__ volatile("" : : "r"(kept) : "memory")

// A test of null or inactive requests succeeds, but is neither progress nor a wait.
INLINE void end_test(struct thread *thread, int call, struct wait wait, bool succeeded)
{
	if (wait.flags & AWAITED)
		end_poll(thread, call, succeeded);
}

// Fortran bindings and other tools call PMPI_X, so each body has both names. They
// differ in where they lead: MPI_X may be another tool's wrapper.
#define EXPORT_AS(name, public, body, heat, parameters, ...)                                \
	EXPORT __attribute__((symver(#name "@RANKWATCH"), heat)) int wrapper_##name parameters \
	{                                                                                  \
		static function cache;                                                     \
		function real = unlikely(!cache) ? resolve(&cache, #name) : cache;         \
		word site = (word)__builtin_return_address(0);                             \
		return body(real, site, (word)__builtin_dwarf_cfa(), public, ##__VA_ARGS__); \
	}

// A test has a second body, for when it repeats the last. All else is out of line, so
// that this one has few registers to save.
#define EXPORT_TEST_AS(name, public, body, count, parameters, ...)                             \
	static function cache_##name;                                                          \
	APART int first_##name(PLAIN parameters, word site)                                    \
	{                                                                                      \
		function real = unlikely(!cache_##name) ? resolve(&cache_##name, #name) : cache_##name; \
		return body(real, site, (word)__builtin_dwarf_cfa(), public, __VA_ARGS__);     \
	}                                                                                      \
	EXPORT __attribute__((symver(#name "@RANKWATCH"))) int wrapper_##name parameters       \
	{                                                                                      \
		struct thread *thread = likely(cache_##name) ? repeating(count, request) : NULL; \
		if (unlikely(!thread))                                                         \
			return first_##name(__VA_ARGS__, (word)__builtin_return_address(0));   \
		return body##_again(cache_##name, (word)__builtin_return_address(0), (word)__builtin_dwarf_cfa(), thread, __VA_ARGS__); \
	}

#define PLAIN(...) __VA_ARGS__
