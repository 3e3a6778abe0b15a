// What entry.S calls around each of libtorch's functions.
#include "torch.h"

static const struct hook hooks[] = {
#define HOOK(index, symbol, role, call, data, peer) {#symbol, &role, call, data, peer},
#include "hooks.gen.h"
};

static function real[COUNT(hooks)];
static __thread struct frame *innermost;

static RARE function find_real(size_t index)
{
	return real[index] = find_function(hooks[index].symbol);
}

// has_real reports whether this release has a function for the role.
bool has_real(const struct role *role)
{
	for (size_t i = 0; i < COUNT(hooks); i++)
		if (hooks[i].role == role && (real[i] || find_real(i)))
			return true;
	return false;
}

// outer_in returns the outermost call around a frame that has the role, or NULL.
struct frame *outer_in(const struct frame *frame, const struct role *role)
{
	struct frame *found = NULL;
	for (struct frame *outer = frame->outer; outer; outer = outer->outer)
		if (outer->hook->role == role)
			found = outer;
	return found;
}

// idle_thread is NULL if the thread cannot be recorded, or waits already.
struct thread *idle_thread(void)
{
	struct thread *thread = likely(torch_began) ? own_thread() : NULL;
	return thread && !thread->call ? thread : NULL;
}

void stop_waiting(struct frame *frame)
{
	if (frame->thread) {
		frame->thread->call = 0;
		IN_ORDER();
		frame->thread->changes++;
	}
}

__attribute__((used)) function torch_enter(struct frame *frame, uint32_t index)
{
	function next = likely(real[index]) ? real[index] : find_real(index);
	frame->hook = &hooks[index];
	frame->thread = NULL;
	frame->call = 0;
	frame->outer = innermost;
	innermost = frame;
	if (frame->hook->role->before)
		frame->hook->role->before(frame);
	return next;
}

static void leave_frame(struct frame *frame, word result, bool threw)
{
	if (frame->hook->role->after)
		frame->hook->role->after(frame, result, threw);
	innermost = frame->outer;
}

__attribute__((used)) word torch_return(struct frame *frame, word result)
{
	leave_frame(frame, result, false);
	return result;
}

// torch_unwound is a personality routine that never catches. It is called once to search, and once to clean up.
__attribute__((used)) int torch_unwound(int version, int actions)
{
	enum { CLEANUP_PHASE = 2, CONTINUE_UNWIND = 8 };
	(void)version;
	if ((actions & CLEANUP_PHASE) && innermost)
		leave_frame(innermost, 0, true);
	return CONTINUE_UNWIND;
}
