// Operations, from the method that issues one to its end, and the waits for them.
//
// An operation takes its place as its method is entered, and is kept under the frame's
// address until it has a Work. Gloo's worker tells when that ends. For NCCL it is
// torch's watchdog, which polls a copy of each Work: no CUDA call is ours.
#include "torch.h"

// While a thread coalesces, its operations gather under this address.
static __thread bool in_batch;
#define BATCH ((word)&in_batch)

// Nothing but a message or a Work of NCCL's can be destroyed before it has been seen to end.
static bool may_be_dropped;

static void wait_in(struct frame *frame, struct thread *thread, int call)
{
	thread->site = 0;
	thread->frame = (word)frame;
	thread->last_call = call;
	begin(frame->thread = thread, CALL_WAIT);
}

// After a timeout the program goes on, so the wait proves nothing.
static void limit_wait(struct thread *thread)
{
	thread->missed = stamp(thread);
}

static void take_position(struct thread *thread, struct comm *comm, int call, struct op *op)
{
	bool all_agree = call == CALL_ALL_REDUCE || call == CALL_BROADCAST || call == CALL_REDUCE;
	op->position = comm->position + 1;
	comm->recent[op->position % RECENT_STEPS] = (struct step){call, op->peer};
	tables.marks[comm - tables.comms].recent[op->position % RECENT_STEPS] = (struct mark){0, all_agree && op->bytes >= 0 ? op->bytes : UNSIZED};
	IN_ORDER();
	comm->position = thread->position = op->position;
	thread->comm = comm->id;
}

// issue passes over a method that another has called, whose thread waits already.
static void issue(struct frame *frame, const word *arguments, int call)
{
	struct thread *thread = idle_thread();
	if (!thread)
		return;
	struct comm *comm = find_comm(file_key(arguments[0]));
	if (unlikely(!comm->id)) {
		page->torch.unseen = 1;
		return;
	}
	const struct hook *hook = frame->hook;
	struct op *op = &frame->op;
	*op = (struct op){.comm = comm->id, .bytes = bytes_of(arguments, hook->data), .peer = peer_in(arguments, hook->peer, comm->size), .tag = NONE};
	frame->call = call;
	frame->works = 0;
	frame->flags = call == CALL_SEND ? SENDS : call == CALL_RECV ? RECEIVES : outer_in(frame, &buckets) ? BUCKET : OTHER;
	if (!(frame->flags & (SENDS | RECEIVES)))
		take_position(thread, comm, call, op);
	else if (hook->role == &gloo_method) // NCCL has no tags
		op->tag = arguments[hook->peer == PEER_ANY ? 2 : 3];
	if (unlikely(page->torch.closed))
		page->torch.closed = 0;
	if (unlikely(!may_be_dropped))
		may_be_dropped = hook->role == &nccl_method || (frame->flags & (SENDS | RECEIVES));
	wait_in(frame, thread, call);
	track_work(thread, (word)frame, call, op, frame->flags);
}

static void count_failure(const struct op *op, bool awaited)
{
	if (op->position)
		fail_collective(&(struct thread){.comm = op->comm}, 0);
	page->torch.failed_comm = op->position ? 0 : op->comm;
	page->torch.failed_peer = op->peer;
	page->torch.awaited = awaited;
}

static void finish(word work, int source)
{
	struct op op;
	if (end_work(work, true, source, &op) && unlikely(page->torch.failed))
		page->torch.failed = 0;
}

static void fail(word work)
{
	struct op op;
	if (end_work(work, false, ANY, &op)) {
		count_failure(&op, true);
		page->torch.failed = 1;
	}
}

// attach gives a method's operation its Work. A method may make several.
static void attach(struct frame *method, word work)
{
	if (method->works++ == 0)
		move_work((word)method, work);
	else
		track_work(method->thread, work, method->call, &method->op, method->flags & BUCKET);
}

static void before_method(struct frame *frame)
{
	issue(frame, METHOD_ARGUMENTS(frame), frame->hook->call);
}

// A collective's method throws for its own arguments, which is no other rank's doing.
static void abandon(struct frame *frame)
{
	struct op op;
	end_work((word)frame, false, ANY, &op);
	count_failure(&frame->op, false);
	page->torch.failed = !frame->op.position || frame->hook->role == &nccl_method;
}

static void after_gloo_method(struct frame *frame, word result, bool threw)
{
	(void)result;
	if (!frame->call)
		return;
	stop_waiting(frame);
	if (unlikely(threw)) {
		abandon(frame);
	} else if (frame->flags & (SENDS | RECEIVES)) {
		attach(frame, METHOD_RESULT(frame));
	} else if (unlikely(!frame->works)) {
		// This build has not called its own enqueue by name.
		page->torch.unseen |= frame->op.bytes != 0;
		finish((word)frame, ANY);
	}
}

const struct role gloo_method = {before_method, after_gloo_method};

static void before_monitored_barrier(struct frame *frame)
{
	issue(frame, frame->registers, CALL_MONITORED_BARRIER);
	if (frame->call)
		limit_wait(frame->thread);
}

static void after_wait_for(struct frame *frame, word work, int source, bool threw)
{
	stop_waiting(frame);
	if (threw)
		fail(work);
	else
		finish(work, source);
}

static void after_monitored_barrier(struct frame *frame, word result, bool threw)
{
	(void)result;
	if (frame->call)
		after_wait_for(frame, (word)frame, ANY, threw);
}

const struct role monitored_barrier = {before_monitored_barrier, after_monitored_barrier};

static void before_gloo_enqueue(struct frame *frame)
{
	struct frame *method = outer_in(frame, &gloo_method);
	if (unlikely(!method))
		issue(method = frame, frame->registers, CALL_COLLECTIVE);
	if (method->call)
		attach(method, POINTEE(frame->registers[1]));
}

static void after_any_wait(struct frame *frame, word result, bool threw)
{
	(void)result, (void)threw;
	stop_waiting(frame);
}

const struct role gloo_enqueue = {before_gloo_enqueue, after_any_wait};

// These come before the real call, which wakes the waiter and runs the program's callbacks.
static void before_gloo_finish(struct frame *frame)
{
	if (likely(torch_began))
		finish(frame->registers[0], ANY);
}

static void before_error(struct frame *frame)
{
	if (torch_began)
		fail(frame->registers[0]);
}

const struct role gloo_finish = {before_gloo_finish, NULL}, gloo_error = {before_error, NULL}, nccl_error = {before_error, NULL};

// Callbacks on Gloo's threads wait for what has ended. They must not pass for threads that make calls.
static void before_wait(struct frame *frame)
{
	if (!torch_began || (unlikely(!local.thread) && !has_work(frame->registers[0])))
		return;
	struct thread *thread = idle_thread();
	struct request request;
	if (!thread || !await_work(thread, frame->registers[0], &request))
		return;
	frame->op = request.op;
	wait_in(frame, thread, request.call);
	if (frame->registers[1]) // its timeout
		limit_wait(thread);
}

const struct role work_wait = {before_wait, after_any_wait};

// Gloo learns that a message has gone or come only in these. They return false if it was aborted.
static void after_message(struct frame *frame, word result, bool threw)
{
	static function source_rank;
	if (!torch_began)
		return;
	bool completed = !threw && (uint8_t)result;
	int source = ANY;
	if (completed && frame->thread && frame->op.peer == ANY) {
		source_rank = source_rank ? source_rank : find_function("_ZNK4c10d16ProcessGroupGloo8RecvWork10sourceRankEv");
		source = source_rank ? source_rank(frame->registers[0]) : ANY;
	}
	after_wait_for(frame, frame->registers[0], source, !completed);
}

const struct role message_wait = {before_wait, after_message};

// A message that is dropped unfinished may or may not be under way.
static void before_work_end(struct frame *frame)
{
	struct op op;
	if (may_be_dropped && torch_began)
		end_work(frame->registers[0], false, ANY, &op);
}

const struct role work_end = {before_work_end, NULL};

// DDP waits for its buckets through their futures, all at the end of the backward pass.
static void before_backward(struct frame *frame)
{
	struct thread *thread = idle_thread();
	if (thread && await_buckets(thread))
		wait_in(frame, thread, CALL_ALL_REDUCE);
}

const struct role buckets = {NULL, NULL}, backward = {before_backward, after_any_wait};

// What is captured into a CUDA graph is never enqueued, and runs when we cannot see.
static void give_up_on(word key)
{
	struct op op;
	if (end_work(key, false, ANY, &op))
		page->torch.unseen = 1;
}

static void after_nccl_method(struct frame *frame, word result, bool threw)
{
	(void)result;
	if (!frame->call)
		return;
	stop_waiting(frame);
	if (unlikely(threw))
		abandon(frame);
	else if (in_batch)
		move_work((word)frame, BATCH);
	else if (unlikely(!frame->works))
		give_up_on((word)frame);
}

const struct role nccl_method = {before_method, after_nccl_method};

static void before_nccl_enqueue(struct frame *frame)
{
	struct frame *method = outer_in(frame, &nccl_method);
	word work = POINTEE(frame->registers[1]);
	if (method && method->call)
		attach(method, work);
	else if (torch_began && !method && !move_work(BATCH, work))
		page->torch.unseen = 1;
}

static void before_nccl_copy(struct frame *frame)
{
	if (torch_began && outer_in(frame, &nccl_enqueue))
		move_work(frame->registers[1], frame->registers[0]);
}

static void after_nccl_query(struct frame *frame, word result, bool threw)
{
	if (torch_began && !threw && (uint8_t)result)
		finish(frame->registers[0], ANY);
}

const struct role nccl_enqueue = {before_nccl_enqueue, NULL}, nccl_copy = {before_nccl_copy, NULL}, nccl_query = {NULL, after_nccl_query};

// A method may coalesce by itself, and then ends that by another function.
static void before_batch_start(struct frame *frame)
{
	in_batch = in_batch || !outer_in(frame, &nccl_method);
}

static void after_batch_end(struct frame *frame, word result, bool threw)
{
	(void)frame, (void)result, (void)threw;
	in_batch = false;
	if (torch_began)
		give_up_on(BATCH);
}

const struct role batch_start = {before_batch_start, NULL}, batch_end = {NULL, after_batch_end};
