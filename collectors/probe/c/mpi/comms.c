// The table of communicators, windows and files.
#include "record.h"

word comm_keys[LARGE_COMMS];	 // 0 for a slot that is free or retired
uint16_t comm_hints[COMM_HINTS]; // where a key was last found; readers take no lock

// Freed communicators stay in the page for a while: a rank that has freed one is
// still the member that the others wait for.
enum { KEPT_RETIRED = 16 };
static uint16_t retired[KEPT_RETIRED];
static unsigned retired_first, retired_count;

static struct comm unknown;

static int slot_of(word key)
{
	for (uint32_t slot = 0; slot < page->header.comms_used && slot < tables.max_comms; slot++)
		if (comm_keys[slot] == key)
			return slot;
	return -1;
}

struct comm *find_comm_slowly(word key)
{
	int slot = slot_of(key);
	if (slot < 0 && add_self(key))
		slot = slot_of(key);
	if (slot < 0)
		return &unknown;
	comm_hints[spread(key, COMM_HINTS)] = slot;
	return &tables.comms[slot];
}

static int drop_oldest_retired(void)
{
	int slot = retired[retired_first];
	retired_first = (retired_first + 1) % KEPT_RETIRED;
	retired_count--;
	forget_traffic(tables.comms[slot].id);
	tables.comms[slot].id = 0;
	return slot;
}

static void retire_slot(int slot)
{
	if (retired_count == KEPT_RETIRED)
		drop_oldest_retired();
	retired[(retired_first + retired_count++) % KEPT_RETIRED] = slot;
	comm_keys[slot] = 0;
	forget_handles();
}

static int free_slot(void)
{
	struct header *header = &page->header;
	for (uint32_t slot = 0; slot < header->comms_used; slot++)
		if (!tables.comms[slot].id)
			return slot;
	uint32_t next = header->comms_used;
	if (next < tables.max_comms && HAS_MEMORY(tables.comms, next) && HAS_MEMORY(tables.failures, next) && HAS_MEMORY(tables.marks, next)) {
		tables.comms[next].id = 0;
		return header->comms_used++;
	}
	return retired_count ? drop_oldest_retired() : -1;
}

// tell_apart is for a communicator from a spawn, whose id is that of every spawn of its
// shape. Once two of those live together, nobody can say which launch is at which.
static void tell_apart(struct comm *comm)
{
	static bool confused;
	static uint64_t repeats;
	for (uint32_t slot = 0; slot < page->header.comms_used; slot++) {
		struct comm *other = &tables.comms[slot];
		if (other->id != comm->id)
			continue;
		other->reach = REACH_OUTSIDE;
		if (comm_keys[slot]) {
			confused = true;
		} else {
			forget_traffic(other->id);
			other->id = mix(other->id, ++repeats);
		}
	}
	if (confused) {
		comm->reach = REACH_OUTSIDE;
		comm->id = mix(comm->id, mix(comm->parent, comm->parent_position));
	}
}

// add_comm takes an id of 0 for a communicator that cannot be followed.
void add_comm(word key, const struct comm *comm)
{
	lock();
	int slot = slot_of(key);
	if (slot >= 0)
		retire_slot(slot);
	slot = comm->id ? free_slot() : -1;
	if (slot >= 0) {
		struct comm unnamed = *comm;
		if (comm->reach == REACH_SPAWNED)
			tell_apart(&unnamed);
		uint64_t id = unnamed.id;
		unnamed.id = 0;
		tables.comms[slot] = unnamed;
		tables.failures[slot] = 0;
		STORE(tables.comms[slot].id, id);
		STORE(comm_keys[slot], key);
		forget_handles();
	} else {
		cut(comm->id ? CUT_COMMS | FULL_COMMS : CUT_COMMS);
	}
	unlock();
}

// retire_comm forgets a handle that is about to be freed, and returns its entry.
struct comm *retire_comm(word key)
{
	if (!key || key == key_of(abi.world))
		return &unknown;
	lock();
	int slot = slot_of(key);
	if (slot >= 0)
		retire_slot(slot);
	unlock();
	return slot < 0 ? &unknown : &tables.comms[slot];
}

void name_comm(word key, const char *name)
{
	struct comm *comm = find_comm(key);
	copy_string(comm->name, sizeof comm->name, name);
}

// fail_collective counts an error, after which it is not known whether the other
// members have seen this rank take part.
int fail_collective(const struct thread *thread, int error)
{
	for (uint32_t slot = 0; thread->comm && slot < page->header.comms_used; slot++)
		if (tables.comms[slot].id == thread->comm)
			tables.failures[slot]++;
	return error;
}
