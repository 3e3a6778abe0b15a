// What a rank's forwarder and its relay share.
#pragma once

#include "rank.h"

#include <poll.h>

#pragma GCC visibility push(hidden)

// relay.c

enum { PIECE = 64 << 10 }; // the largest page of any kernel

// A stream's bytes on their way through the relay. Positions count from its start.
struct passage {
	uint64_t first; // of bytes
	uint64_t taken, passed;
	char bytes[PIECE];
};

// The read or write that the relay is making.
struct move {
	enum { RESTING, READING, WRITING } doing;
	int stream;
	uint64_t position; // taken or passed, before it
	uint64_t count;	   // of the bytes that the relay has ever read or written, before it
};

// Memory that outlives either process.
struct transit {
	struct move move;
	uint64_t file_offsets[STREAMS];
	uint64_t trimmed[STREAMS];
	struct passage passages[STREAMS];
};

struct relay {
	struct page *page;
	struct transit *transit;
	int signals;
	int sieves[STREAMS][2]; // pipes of one page, or negative
	uint64_t read, written; // by this process
};

enum relay_end { STREAM_ENDED, ORPHANED, TIME_UP };

void open_sieves(struct relay *relay);
enum relay_end run_relay(struct relay *relay, long forwarder, int64_t until);
void settle_last_move(struct transit *transit, int io_fd);

// follow.c

struct follower {
	int lock; // by which ranks that write to one file find each other
	uint64_t marks[STREAMS];
	int64_t stay_until;
};

void begin_following(struct follower *follower, struct relay *relay, const char *folder);
bool follow_files(struct follower *follower, struct relay *relay, bool last);

// witness.c

struct witness {
	struct text folder;
	bool is_scheduled, step_is_killed;
	uint64_t kills[2]; // of the cgroup's out-of-memory killer, at the last two looks
	int64_t recount_at;
	uint64_t woke_for; // the fate that the collector was woken for
	int copy_fd;
	uint64_t copied; // how the rings stood then
};

void begin_witnessing(struct witness *witness, char **env);
void count_memory_kills(struct witness *witness);
void witness_death(struct witness *witness, struct page *page, uint32_t end);
bool see_to_report(struct witness *witness, const struct page *page, struct keeper *keeper);

#pragma GCC visibility pop
