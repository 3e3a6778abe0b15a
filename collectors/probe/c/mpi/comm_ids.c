// Giving a new communicator the same id in all of its members, with no message.
// The id is a hash of things that all of them know.
#include "record.h"

enum { SELF_SEED = 2, SPAWN_SEED = 3, WORLD_SEED = 4 };

// Translating every rank of a group takes quadratic time in Open MPI 4.
enum { SAMPLED_MEMBERS = 32 };

struct group {
	int first;     // member 0's world rank
	uint64_t hash; // 0 if it cannot be told, as when a member is from another launch
};

uint64_t to_id(uint64_t hash)
{
	return hash > WORLD ? hash : hash + 2;
}

// describe_group hashes the size and some members, and frees the group.
static struct group describe_group(word handle, int size, word world, int samples)
{
	struct group group = {0};
	int members[SAMPLED_MEMBERS], in_world[SAMPLED_MEMBERS];
	if (samples > size)
		samples = size;
	for (int i = 0; i < samples; i++)
		members[i] = i ? (int64_t)i * (size - 1) / (samples - 1) : 0;
	if (samples > 0 && mpi.Group_translate_ranks(handle, samples, members, world, in_world) == 0) {
		group.first = in_world[0];
		group.hash = mix(0, size);
		for (int i = 0; i < samples && group.hash; i++)
			group.hash = in_world[i] < 0 ? 0 : mix(group.hash, in_world[i]);
	}
	mpi.Group_free(&handle);
	return group;
}

// describe fills in a communicator's shape. It returns a hash of its members that
// is the same on both sides of an intercommunicator, or 0.
static uint64_t describe(struct comm *comm, word handle, int samples)
{
	word world = 0, group = 0;
	if (!open_world_group(&world))
		return 0;
	int inter = 0;
	mpi.Comm_test_inter(handle, &inter);
	mpi.Comm_rank(handle, &comm->rank);
	// Not the group's size, which MPICH 5.0 gets wrong for a grid that leaves ranks out.
	mpi.Comm_size(handle, &comm->size);
	if (inter)
		mpi.Comm_remote_size(handle, &comm->remote_size);
	struct group own = {0}, remote = {0};
	if (mpi.Comm_group(handle, &group) == 0)
		own = describe_group(group, comm->size, world, samples);
	if (inter && mpi.Comm_remote_group(handle, &group) == 0)
		remote = describe_group(group, comm->remote_size, world, samples);
	mpi.Group_free(&world);

	comm->side = inter && own.first > remote.first;
	return !own.hash || (inter && !remote.hash) ? 0 : own.hash + remote.hash;
}

void add_world(int rank, int size)
{
	uint64_t id = torch_has_world ? to_id(mix(WORLD_SEED, size)) : WORLD;
	add_comm(key_of(abi.world), &(struct comm){.id = id, .size = size, .rank = rank, .name = "MPI_COMM_WORLD"});
}

// add_self enters MPI_COMM_SELF at its first use, as few programs have one.
bool add_self(word key)
{
	if (key != key_of(abi.self) || page->header.rank < 0 || (page->header.cuts & CUT_COMMS))
		return false;
	add_comm(key, &(struct comm){.id = to_id(mix(SELF_SEED, page->header.rank)), .size = 1, .name = "MPI_COMM_SELF"});
	return true;
}

// child_of starts the entry of what the thread's last collective has made.
static struct comm child_of(const struct thread *thread, int call)
{
	return (struct comm){.parent = thread->comm, .parent_position = thread->position, .origin = call};
}

// add_duplicate is for an object with its parent's members. It asks MPI nothing,
// so it also serves MPI_Comm_idup, whose result cannot be used yet.
void add_duplicate(struct thread *thread, int call, word parent_key, word key, const char *name)
{
	const struct comm *parent = find_comm(parent_key);
	struct comm comm = child_of(thread, call);
	comm.id = comm.parent ? to_id(mix(comm.parent, comm.parent_position)) : 0;
	comm.size = parent->size;
	comm.rank = parent->rank;
	comm.remote_size = parent->remote_size;
	comm.side = parent->side;
	comm.reach = parent->reach;
	if (name) {
		size_t size = length(name); // the end of a path says the most
		copy_string(comm.name, sizeof comm.name, size < sizeof comm.name ? name : name + size - sizeof comm.name + 1);
	}
	add_comm(key, &comm);
}

// add_child is for one of the disjoint communicators that a collective has made.
void add_child(struct thread *thread, int call, word parent_key, word made)
{
	word handle = handle_at(made, 0);
	if (handle == abi.comm_null)
		return;
	struct comm comm = child_of(thread, call);
	uint64_t members = comm.parent ? describe(&comm, handle, 1) : 0;
	const struct comm *parent = find_comm(parent_key);
	if (parent->reach && comm.size == parent->size + parent->remote_size) {
		comm.reach = parent->reach;
		members = 1; // all of its parent's
	} else if (parent->reach) {
		comm.reach = REACH_OUTSIDE;
		members = members ? members : mix(SELF_SEED, page->header.rank);
	}
	comm.id = members ? to_id(mix(mix(comm.parent, comm.parent_position), members)) : 0;
	add_comm(key_of(handle), &comm);
}

static bool describe_sides(struct comm *comm, word handle)
{
	return handle != abi.comm_null && mpi.Comm_rank(handle, &comm->rank) == 0 && mpi.Comm_size(handle, &comm->size) == 0 &&
	       mpi.Comm_remote_size(handle, &comm->remote_size) == 0;
}

// The sizes of its two sides are all that parents and children both know of a spawn.
static void add_spawn(struct comm comm, word handle)
{
	if (!describe_sides(&comm, handle))
		return;
	int parents = comm.side ? comm.remote_size : comm.size, children = comm.side ? comm.size : comm.remote_size;
	comm.id = to_id(mix(mix(SPAWN_SEED, parents), children));
	comm.reach = REACH_SPAWNED;
	add_comm(key_of(handle), &comm);
}

void add_spawned(struct thread *thread, int call, word made)
{
	add_spawn(child_of(thread, call), handle_at(made, 0));
}

void add_parents(void)
{
	word parents = 0;
	function get_parent = find_function("PMPI_Comm_get_parent");
	if (get_parent && get_parent(&parents) == 0)
		add_spawn((struct comm){.side = 1, .name = "MPI_COMM_PARENT"}, parents);
}

void add_connected(struct thread *thread, int call, word made)
{
	struct comm comm = child_of(thread, call);
	comm.id = comm.parent ? to_id(mix(comm.parent, comm.parent_position)) : 0;
	comm.reach = REACH_OUTSIDE;
	if (describe_sides(&comm, handle_at(made, 0)))
		add_comm(key_at(made), &comm);
}

// occurrence counts how often a recipe has been used. It is 0 with no room to.
static uint64_t occurrence(uint64_t recipe)
{
	static struct {
		uint64_t recipe, count;
	} seen[512];
	uint64_t count = 0;
	lock();
	for (size_t i = 0; i < COUNT(seen) && !count; i++) {
		if (seen[i].count && seen[i].recipe != recipe)
			continue;
		seen[i].recipe = recipe;
		count = ++seen[i].count;
	}
	unlock();
	return count;
}

// add_by_members is for a communicator whose members share no position on a parent.
void add_by_members(int call, uint64_t seed, word made)
{
	word handle = handle_at(made, 0);
	if (handle == abi.comm_null)
		return;
	struct comm comm = {.origin = call};
	uint64_t members = describe(&comm, handle, SAMPLED_MEMBERS);
	uint64_t recipe = mix(mix(seed, call), members);
	uint64_t count = members ? occurrence(recipe) : 0;
	comm.id = count ? to_id(mix(recipe, count)) : 0;
	add_comm(key_of(handle), &comm);
}
