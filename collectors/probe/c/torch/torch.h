// Recording PyTorch's process groups in the page, in the tables that MPI uses. There is no
// header of torch's: the few arguments that are looked at have one layout in all releases.
#pragma once

#include "../mpi/record.h"

#include "calls.gen.h"

#pragma GCC visibility push(hidden)

// Which argument has a method's tensors, and its root or peer. See torch.txt.
enum data { DATA_NONE, DATA_LIST1, DATA_LIST2, DATA_TENSOR1, DATA_TENSOR2 };
enum peer { PEER_NONE, PEER_INT2, PEER_ANY, PEER_OPTIONS2, PEER_OPTIONS3, PEER_REDUCE2 };

struct frame;

// A role is what is done around a function. After an exception, result is 0.
struct role {
	void (*before)(struct frame *frame);
	void (*after)(struct frame *frame, word result, bool threw);
};

struct hook {
	const char *symbol;
	const struct role *role;
	uint16_t call;
	uint8_t data, peer;
};

// One call under way. entry.S fills in the first two fields.
struct frame {
	word registers[8];
	word result_place; // where an object is returned, on arm64
	const struct hook *hook;
	struct frame *outer;
	struct thread *thread; // if this call has made it wait
	// These are of an operation that the call issues, or a group that it makes.
	struct op op;
	int call, flags, works;
	char name[24];
};

_Static_assert(sizeof(struct frame) <= 192, "as in entry.S");

// On x86-64 a function that returns an object is given its place as a first argument.
#if defined(__x86_64__)
#define METHOD_ARGUMENTS(frame) ((frame)->registers + 1)
#define METHOD_RESULT(frame) (*(word *)(frame)->registers[0])
#else
#define METHOD_ARGUMENTS(frame) ((frame)->registers)
#define METHOD_RESULT(frame) (*(word *)(frame)->result_place)
#endif

// The first word of an intrusive_ptr is its object, and of a string, in either ABI, its characters.
#define POINTEE(argument) (*(word *)(argument))
#define CHARACTERS(argument) (*(const char **)(argument))

// hooks.c

bool has_real(const struct role *role);
struct frame *outer_in(const struct frame *frame, const struct role *role);
struct thread *idle_thread(void);
void stop_waiting(struct frame *frame);

// groups.c

extern const struct role tcp_store, file_store, prefix_store, description, gloo_group, nccl_group, group_end;

// work.c

extern const struct role gloo_method, nccl_method, monitored_barrier, work_wait, message_wait, work_end, buckets, backward;
extern const struct role gloo_enqueue, gloo_finish, gloo_error, nccl_enqueue, nccl_copy, nccl_query, nccl_error, batch_start, batch_end;

// arguments.c

int64_t bytes_of(const word *arguments, enum data data);
int peer_in(const word *arguments, enum peer peer, int size);

// python.c

bool is_in_rendezvous(struct world *world);
void copy_torch_version(char *to, size_t size);

#pragma GCC visibility pop
