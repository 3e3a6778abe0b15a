// Telling a rank that polls a window from one that works with it. To read a small
// place that it has read before, with nothing between but locks and flushes, is a poll.
#include "record.h"

enum { LARGEST_FLAGS = 1024 };

bool fetches_again(const struct thread *thread, word place, int64_t count, word type)
{
	const struct op *access = &thread->ops[SEND];
	int64_t bytes = message_bytes(count, type);
	if (bytes < 0 || bytes > LARGEST_FLAGS)
		return false;
	uint64_t hash = mix(mix(access->comm + access->peer, place), bytes);
	uint32_t *seen = &local.fetched[hash % COUNT(local.fetched)];
	bool again = *seen == hash >> 32;
	*seen = hash >> 32;
	return again;
}

// adds_nothing tells a read, or a try at a lock, from taking the next number of a counter.
// A buffer may be in a GPU's memory, so it is looked at only if it is in the caller's frame.
bool adds_nothing(word op, word buffer, int64_t count, word type, word frame)
{
	enum { NEAR = 2048 };
	op &= abi.handle_mask;
	if (op == abi.no_op || op == abi.replace)
		return true;
	int64_t bytes = buffer - frame < NEAR ? message_bytes(count, type) : -1;
	if (bytes <= 0 || bytes > (int64_t)sizeof(word))
		return false;
	while (bytes > 0 && !((const char *)buffer)[bytes - 1])
		bytes--;
	return bytes == 0;
}
