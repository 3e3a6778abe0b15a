// The start and end of process groups. Each gets the same id in all of its members, from the
// prefix that keeps its keys apart from other groups' in the store.
#include "torch.h"

#include "../libc.h"

#include <sys/utsname.h>

// A backend's store is that of a device, inside that of the group.
struct store {
	word object;
	uint64_t own, with_inner; // hashes of prefixes
	char prefix[24], inner_prefix[24];
};

static struct store stores[8]; // the latest
static unsigned stores_made;
static uint64_t meeting;	 // a hash of where the latest TCPStore or FileStore is
static word undescribed[4]; // the latest group's backends
static unsigned undescribed_count;

static struct store store_at(word object)
{
	for (unsigned back = 1; back <= COUNT(stores); back++)
		if (stores[(stores_made - back) % COUNT(stores)].object == object)
			return stores[(stores_made - back) % COUNT(stores)];
	return (struct store){0};
}

static void add_store(const struct store *store)
{
	stores[__atomic_fetch_add(&stores_made, 1, __ATOMIC_RELAXED) % COUNT(stores)] = *store;
}

static void add_meeting(word object, uint64_t hash)
{
	add_store(&(struct store){.object = object, .own = hash, .with_inner = hash});
	if (!torch_began)
		meeting = hash;
}

// A forked worker has its rank's memory, and is no rank.
static void leave_in_child(void)
{
	torch_began = torch_has_world = mpi_began = mpi_numbered = recording = false;
	local.thread = NULL;
	tables_locked = 0;
}

// join reports whether PyTorch is being recorded. The first group decides the rank's place.
static bool join(struct world *world)
{
	static bool declined;
	if (torch_began || declined)
		return torch_began;
	// The tables of a forked process are its parent's.
	declined = page ? !mpi_began : own_claim.page && own_claim.page->header.unrecognised;
	world->meeting = mix(meeting, world->size);
	if (declined || !__register_atfork || (!mpi_began && !claim_in_init(world)) || !open_tables())
		return false;
	if (!mpi_numbered) {
		page->header.rank = world->rank;
		page->header.size = world->size;
	}
	// MPI has made each process a launch of its own, unless a launcher has numbered them.
	if (mpi_began && !mpi_numbered && given_size(environ) != (uint64_t)world->size)
		STORE(page->torch.world, world->meeting | 1);
	if (mpi_began && page->header.phase != PHASE_UNSEEN)
		page->header.phase = PHASE_ACTIVE;
	__register_atfork(NULL, NULL, leave_in_child, NULL);
	copy_torch_version(page->torch.version, sizeof page->torch.version);
	page->torch.joined = 1;
	concurrent = taps_writes = true;
	note_escape(ESCAPE_ERRORS); // a peer's death is an exception
	return torch_began = true;
}

static void begin_set_up(struct frame *frame, int call)
{
	struct thread *thread = frame->thread = idle_thread();
	if (!thread)
		return;
	thread->site = thread->comm = 0;
	thread->frame = (word)frame;
	thread->root = NONE;
	thread->last_call = call;
	begin(thread, call);
	if (call == CALL_INIT_PROCESS_GROUP && page->header.phase == PHASE_BEFORE_INIT)
		page->header.phase = PHASE_INITIALIZING;
}

static void end_set_up(struct frame *frame, bool threw, uint32_t phase)
{
	stop_waiting(frame);
	page->torch.failed = threw;
	page->torch.failed_comm = 0;
	if (!threw && (page->header.phase == PHASE_INITIALIZING || page->header.phase == PHASE_BEFORE_INIT))
		page->header.phase = phase;
}

static bool knows_gloo(void)
{
	return has_real(&gloo_group) && has_real(&gloo_enqueue) && has_real(&gloo_finish) && has_real(&gloo_error) && has_real(&work_wait) &&
	       has_real(&gloo_method) && has_real(&prefix_store);
}

static bool knows_nccl(void)
{
	return has_real(&nccl_enqueue) && has_real(&nccl_copy) && has_real(&nccl_query) && has_real(&work_end) && has_real(&prefix_store);
}

static void before_tcp_store(struct frame *frame)
{
	const char *host = CHARACTERS(frame->registers[1]);
	struct utsname node = {0};
	if (equal(host, "localhost") || after_prefix(host, "127.") || equal(host, "::1")) {
		sys(uname, &node);
		host = node.nodename;
	}
	add_meeting(frame->registers[0], mix_string(*(uint16_t *)frame->registers[2], host));
	struct world world;
	if (own_claim.folder.size && (knows_gloo() || knows_nccl()) && is_in_rendezvous(&world) && join(&world))
		begin_set_up(frame, CALL_INIT_PROCESS_GROUP);
}

// No group need follow: torch.distributed.rpc meets in the same way.
static void after_tcp_store(struct frame *frame, word result, bool threw)
{
	(void)result;
	if (frame->thread)
		end_set_up(frame, threw, PHASE_BEFORE_INIT);
}

const struct role tcp_store = {before_tcp_store, after_tcp_store};

static void before_file_store(struct frame *frame)
{
	add_meeting(frame->registers[0], mix_string(0, CHARACTERS(frame->registers[1])));
}

const struct role file_store = {before_file_store, NULL};

static void before_prefix_store(struct frame *frame)
{
	const char *prefix = CHARACTERS(frame->registers[1]);
	struct store inner = store_at(POINTEE(frame->registers[2])), store = {.object = frame->registers[0], .own = mix_string(0, prefix)};
	store.with_inner = mix(inner.own, store.own);
	copy_string(store.prefix, sizeof store.prefix, prefix);
	copy_string(store.inner_prefix, sizeof store.inner_prefix, inner.prefix);
	add_store(&store);
}

const struct role prefix_store = {before_prefix_store, NULL};

// Names come again once all groups have been destroyed.
static uint64_t times_made(uint64_t hash)
{
	static struct {
		uint64_t hash, times;
	} made[LARGE_COMMS];
	for (size_t i = 0; i < COUNT(made); i++) {
		size_t at = (hash + i) % COUNT(made);
		if (!made[at].times || made[at].hash == hash) {
			made[at].hash = hash;
			return ++made[at].times;
		}
	}
	return 0;
}

static bool is_default(const struct store *store)
{
	return equal(store->inner_prefix, "0/");
}

static void name_group(struct comm *comm, const char *name)
{
	enum { HASH_SHOWN = 8 };
	struct text text = {0};
	append(&text, "group ");
	append(&text, name);
	if (text.chars[text.size - 1] == '/')
		text.chars[text.size - 1] = 0;
	copy_string(comm->name, length(name) + 1 == sizeof stores->prefix ? sizeof "group " + HASH_SHOWN : sizeof comm->name, text.chars);
}

static void before_group(struct frame *frame, int backend, bool known)
{
	struct store store = store_at(POINTEE(frame->registers[1]));
	struct world world = {.rank = frame->registers[2], .size = frame->registers[3]};
	if (!known || !own_claim.folder.size || (!torch_began && !is_default(&store) && own_claim.page) || !join(&world))
		return;
	frame->call = is_default(&store) || !page->torch.backends ? CALL_INIT_PROCESS_GROUP : CALL_NEW_GROUP;
	frame->flags = backend;
	uint64_t world_among_others = mpi_numbered ? meeting : 0; // an MPI launch may hold several
	copy_string(frame->name, sizeof frame->name, *store.inner_prefix ? store.inner_prefix : store.prefix);
	frame->op.comm = store.object ? mix(mix(mix(world_among_others, store.with_inner), backend), world.size) : 0;
	begin_set_up(frame, frame->call);
}

// A libtorch that is linked to bind its own symbols calls no method through us, though its constructor came here.
static bool has_our_methods(word object)
{
	extern const char first_torch_entry[] __attribute__((visibility("hidden"))), last_torch_entry[] __attribute__((visibility("hidden")));
	enum { DESTRUCTORS = 2, MOST_METHODS = 96 };
	const char **methods = *(const char ***)object;
	for (int i = DESTRUCTORS; i < MOST_METHODS; i++)
		if (methods[i] >= first_torch_entry && methods[i] < last_torch_entry)
			return true;
	return false;
}

static void after_group(struct frame *frame, word result, bool threw)
{
	(void)result;
	if (!frame->call)
		return;
	if (threw || !has_our_methods(frame->registers[0])) {
		page->torch.unseen |= !threw;
		end_set_up(frame, threw, PHASE_BEFORE_INIT);
		return;
	}
	struct comm comm = {.rank = frame->registers[2], .size = frame->registers[3], .origin = frame->call};
	uint64_t times = frame->op.comm ? times_made(frame->op.comm) : 0;
	comm.id = times ? to_id(mix(frame->op.comm, times)) : 0;
	if (frame->call == CALL_INIT_PROCESS_GROUP && !torch_has_world && !mpi_began && comm.size == page->header.size) {
		torch_has_world = true;
		comm.id = WORLD;
	}
	if (frame->call == CALL_INIT_PROCESS_GROUP)
		copy_string(comm.name, sizeof comm.name, "the default group");
	else
		name_group(&comm, frame->name);
	add_comm(file_key(frame->registers[0]), &comm);
	undescribed[undescribed_count++ % COUNT(undescribed)] = frame->registers[0];
	if (!page->torch.backends)
		remember_code(&own_claim);
	page->torch.backends |= frame->flags;
	end_set_up(frame, false, PHASE_ACTIVE);
}

static void before_gloo_group(struct frame *frame)
{
	before_group(frame, BACKEND_GLOO, knows_gloo());
}

static void before_nccl_group(struct frame *frame)
{
	before_group(frame, BACKEND_NCCL, knows_nccl());
}

const struct role gloo_group = {before_gloo_group, after_group}, nccl_group = {before_nccl_group, after_group};

// A group is described once its backends have been made. DeviceMesh names its dimensions so.
static void before_description(struct frame *frame)
{
	const char *text = CHARACTERS(frame->registers[1]);
	for (unsigned i = 0; torch_began && i < undescribed_count && i < COUNT(undescribed); i++) {
		struct comm *comm = find_comm(file_key(undescribed[i]));
		if (*text && !equal(text, "undefined") && comm->origin == CALL_NEW_GROUP)
			name_group(comm, text);
	}
	undescribed_count = 0;
}

const struct role description = {before_description, NULL};

static void before_group_end(struct frame *frame)
{
	if (torch_began && retire_comm(file_key(frame->registers[0]))->id)
		page->torch.closed = 1;
}

const struct role group_end = {before_group_end, NULL};
