// Which process is the rank. Its children inherit its variables, and launchers'
// daemons have some of them too. So the first process with a rank variable claims
// the rank, launchers never do, a descendant that calls MPI_Init or
// init_process_group takes the claim over, and other descendants touch nothing.
//
// RANKWATCH_CLAIM tells descendants. It is "IDENTITY:FORWARDER:PAGE" below a rank
// and "IDENTITY" below a launcher, where IDENTITY is a hash of the rank variables.
#include "rank.h"

enum { LINGER_MS = 3000, WITHDRAW_MS = 2000, READ_BACK_MS = 1000 };

// A batch script has SLURM_PROCID but no step, and salloc's shell a special one.
static bool in_slurm_step(char **env)
{
	const char *step = variable(env, "SLURM_STEP_ID");
	return *step >= '0' && *step <= '9' && parse_number(step) < 0xfffffff0;
}

bool is_under_torchrun(char **env)
{
	return *variable(env, "TORCHELASTIC_RUN_ID") && *variable(env, "RANK");
}

// given_rank is "" for a process that has none.
static const char *given_rank(char **env)
{
	if (is_under_torchrun(env))
		return variable(env, "RANK");
	FOR_EACH(name, RANK_VARIABLES)
		if (*variable(env, name))
			return variable(env, name);
	return in_slurm_step(env) ? variable(env, "SLURM_PROCID") : "";
}

// given_size is 0 if no launcher has said.
uint64_t given_size(char **env)
{
	if (is_under_torchrun(env))
		return parse_number(variable(env, "WORLD_SIZE"));
	FOR_EACH(name, SIZE_VARIABLES)
		if (*variable(env, name))
			return parse_number(variable(env, name));
	return in_slurm_step(env) ? parse_number(variable(env, *variable(env, "SLURM_HET_SIZE") ? "SLURM_NTASKS" : "SLURM_STEP_NUM_TASKS")) : 0;
}

static uint64_t identity_of(char **env)
{
	uint64_t hash = 0;
	FOR_EACH(name, RANK_VARIABLES LAUNCH_VARIABLES)
		hash = mix_string(hash, variable(env, name));
	FOR_EACH(name, is_under_torchrun(env) ? TORCH_VARIABLES : "")
		hash = mix_string(hash, variable(env, name));
	return hash;
}

static void tell_descendants(struct claim *claim)
{
	struct text mark = {0};
	append_number(&mark, identity_of(claim->env));
	if (claim->page) {
		append(&mark, ":");
		append_number(&mark, claim->page->header.forwarder.pid);
		append(&mark, ":");
		append(&mark, claim->path.chars);
	}
	claim->env = with_variable(claim->env, "RANKWATCH_CLAIM", mark.chars);
}

static const char *next_field(const char *mark)
{
	while (*mark && *mark++ != ':')
		;
	return mark;
}

static bool is_same(struct process a, struct process b)
{
	return a.pid == b.pid && a.start == b.start;
}

static bool has_begun_mpi(const struct page *page)
{
	return page->header.phase != PHASE_BEFORE_INIT && page->header.phase != PHASE_UNSEEN;
}

static void let_go(struct claim *claim)
{
	if (claim->page)
		release(claim->page, sizeof *claim->page);
	claim->page = NULL;
}

// disown is for the page of a process that has turned out to start ranks.
static void disown(struct claim *claim)
{
	if (claim->page && !has_begun_mpi(claim->page)) {
		claim->page->header.disowned = DISOWNED_DAEMON;
		touch(claim->path.chars);
	}
}

static bool open_page_of(struct claim *claim, struct process maker)
{
	claim->path = page_path(&claim->folder, maker);
	return (claim->page = open_page(claim->path.chars, 0));
}

static bool open_marked_page(struct claim *claim, const char *mark)
{
	const char *forwarder = next_field(mark);
	claim->path = (struct text){0};
	append(&claim->path, next_field(forwarder));
	return *forwarder && is_in_folder(claim, claim->path.chars) && (claim->page = open_page(claim->path.chars, parse_number(forwarder)));
}

enum relation { UNRELATED, DESCENDANT, SAME_PROCESS };

// relate finds out whether the rank is claimed already, by an ancestor or by this
// process before an exec, and if so maps its page.
static enum relation relate(struct claim *claim)
{
	const char *mark = variable(claim->env, "RANKWATCH_CLAIM");
	uint64_t identity = identity_of(claim->env);
	struct process self = identify(sys(getpid));
	// A program that keeps its own copy of the environment, as Go does, passes no mark.
	if (open_page_of(claim, self) || open_marked_page(claim, mark) || open_page_of(claim, identify(sys(getppid)))) {
		struct header *header = &claim->page->header;
		if (is_same(header->claimer, self) || is_same(header->holder, self))
			return SAME_PROCESS;
		// MPI_Init may have changed the rank variables since the claim.
		if (header->identity == identity || has_begun_mpi(claim->page))
			return DESCENDANT;
		if (is_under_torchrun(claim->env))
			disown(claim);
		let_go(claim);
	}
	return *mark && parse_number(mark) == identity ? DESCENDANT : UNRELATED;
}

// switch_off holds for all that this process starts, too.
static void switch_off(struct claim *claim)
{
	claim->env = with_variable(claim->env, "RANKWATCH_DISABLE", "1");
	claim->folder.size = 0;
}

// One process speaks for a launch.
static void go_unwatched(struct claim *claim, const char *reason, bool speaks)
{
	if (speaks || parse_number(given_rank(claim->env)) == 0)
		say_unwatched(claim->env, reason);
	switch_off(claim);
}

static bool has_room(struct claim *claim, bool speaks)
{
	struct text lack = lack_of_room(claim->env);
	if (lack.size)
		go_unwatched(claim, lack.chars, speaks);
	return !lack.size;
}

// withdraw_if_crowded is for a rank whose script has lowered its limits since the
// claim. It waits for our processes to leave; the collector removes the folder as it does.
static bool withdraw_if_crowded(struct claim *claim)
{
	struct page *page = claim->page;
	struct text lack = task_shortage();
	if (!lack.size || has_begun_mpi(page))
		return false;
	STORE(page->header.disowned, DISOWNED_WITHDRAWN);
	restore_streams(page);
	poke(page->header.forwarder);
	touch(claim->path.chars);
	for (int64_t end = now_ms() + WITHDRAW_MS; (is_alive(page->header.forwarder) || is_there(claim->folder.chars)) && now_ms() < end;)
		nap();
	let_go(claim);
	go_unwatched(claim, lack.chars, false);
	return true;
}

static void join_world(struct page *page, const struct world *world)
{
	page->header.rank = world->rank;
	page->header.size = world->size;
	STORE(page->torch.world, world->meeting | 1);
}

// claim_anew takes a world for a rank that PyTorch has numbered, and no launcher.
static void claim_anew(struct claim *claim, uint32_t phase, const struct world *world)
{
	if (!has_room(claim, false))
		return;
	int fd = create_page(claim, identity_of(claim->env));
	if (fd >= 0) {
		bool for_torch = world || is_under_torchrun(claim->env);
		claim->page->header.phase = phase;
		if (world)
			join_world(claim->page, world);
		if (for_torch)
			claim->page->fate.launcher = identify(sys(getppid));
		start_forwarder(claim, fd, for_torch);
		sys(close, fd);
	}
	// Also with no page, or each descendant would try again and one might pass for the rank.
	tell_descendants(claim);
}

static void name_launch(struct claim *claim)
{
	struct timespec now = {0};
	uint64_t random = 0;
	sys(clock_gettime, CLOCK_REALTIME, &now);
	sys(getrandom, &random, sizeof random, 1 /* GRND_NONBLOCK */);
	struct text name = {0};
	append_number(&name, mix(mix(random, sys(getpid)), now.tv_sec * 1000000000 + now.tv_nsec) >> 16);
	claim->env = with_variable(claim->env, "RANKWATCH_LAUNCH", name.chars);
}

static void become_launcher(struct claim *claim, const char *program)
{
	// The script that claimed a rank may turn out to be a launcher's.
	if (relate(claim) == SAME_PROCESS || is_named(program, DAEMONS))
		disown(claim);
	let_go(claim);
	struct launcher *self = &claim->launcher;
	*self = (struct launcher){.pid = sys(getpid), .started = now_ms(), .is_mpirun = is_named(program, MPIRUNS)};
	if (self->is_mpirun)
		name_launch(claim);
	// An srun that starts mpirun's daemons carries none of the ranks' output.
	bool below_mpirun = !self->is_mpirun && is_named(status_of(sys(getppid)).name, MPIRUNS);
	self->is_top = self->is_mpirun || (is_named(program, OUTPUT_PRINTERS) && !below_mpirun);
	if (self->is_top)
		tell_fates(claim, true);
	// Its ranks may not load the probe; the collector then finds them in /proc.
	// An mpirun that has named the launch has started one on its own node.
	bool has_one = below_mpirun && *variable(claim->env, "RANKWATCH_LAUNCH");
	if (is_named(program, MPIRUNS DAEMONS) && has_room(claim, true) && !has_one)
		start_collector_once(claim);
	tell_descendants(claim);
}

// torchrun passes on none of its ranks' output, which goes where its own does.
static void become_torch_agent(struct claim *claim)
{
	relate(claim);
	disown(claim);
	let_go(claim);
	if (!*given_rank(claim->env))
		tell_fates(claim, false);
	tell_descendants(claim);
}

// mark_unseen notes that the rank's MPI calls may be made where we cannot see them.
void mark_unseen(struct claim *claim, uint32_t why)
{
	if (!claim->page || has_begun_mpi(claim->page) || (why == UNSEEN_LIBC && !is_self(claim->page->header.claimer)))
		return;
	claim->page->annex.why_unseen = why;
	claim->page->header.phase = PHASE_UNSEEN;
}

static void join_rank(struct claim *claim)
{
	enum relation relation = relate(claim);
	if (claim->carried && !claim->page) {
		// The rank has been claimed outside the container, where we cannot reach.
		switch_off(claim);
	} else if (relation == UNRELATED && *given_rank(claim->env)) {
		claim_anew(claim, PHASE_BEFORE_INIT, NULL);
	} else if (relation == SAME_PROCESS && !withdraw_if_crowded(claim)) {
		if (claim->page->header.phase == PHASE_UNSEEN)
			claim->page->header.phase = PHASE_BEFORE_INIT;
		tell_descendants(claim);
	} else if (claim->carried) {
		tell_descendants(claim);
	}
}

// claim_at_start runs before the main of every process in the job. It reports
// whether the probe stays on.
bool claim_at_start(struct claim *claim, const char *program, char **argv)
{
	claim->is_python = is_python(program);
	if (is_named(program, MPIRUNS DAEMONS OTHER_LAUNCHERS))
		become_launcher(claim, program);
	else if (is_torch_agent(argv))
		become_torch_agent(claim);
	else if (!is_named(program, "rankwatch\0") && (*given_rank(claim->env) || *variable(claim->env, "RANKWATCH_CLAIM")))
		join_rank(claim);
	else
		tell_fates(claim, false); // for a launcher that we do not know
	taps_writes = claim->page && is_under_torchrun(claim->env);
	return claim->folder.size > 0;
}

// claim_for_exec runs before an exec of a program that may not load the probe.
void claim_for_exec(struct claim *claim)
{
	enum relation relation = relate(claim);
	if (relation == UNRELATED)
		claim_anew(claim, PHASE_UNSEEN, NULL);
	if (relation == SAME_PROCESS)
		claim->page->header.phase = PHASE_UNSEEN;
}

// forget_mpi clears what an earlier program of the same script has recorded.
static void forget_mpi(struct page *page)
{
	struct header *header = &page->header;
	header->threads_used = header->comms_used = header->requests_used = header->traffic_used = 0;
	header->unrecognised = header->multiple = header->cuts = 0;
	memset(header->library_threads, 0, sizeof header->library_threads);
	page->torch = (struct torch){.run = page->torch.run};
}

static bool take_over(struct claim *claim)
{
	struct page *page = claim->page;
	if (!page || page->header.disowned)
		return false;
	struct header *header = &page->header;
	if (has_begun_mpi(page) && !is_self(header->holder) && is_alive(header->holder))
		return false;
	forget_mpi(page);
	page->annex.why_unseen = page->annex.escapes = 0;
	if (!is_self(header->holder)) {
		header->holder = identify(sys(getpid));
		page->fate = (struct fate){.launcher = page->fate.launcher};
		STORE(header->exit, 0);
		poke(header->forwarder);
		touch(claim->path.chars);
	}
	return true;
}

static bool may_claim(struct claim *claim)
{
	// Outside its namespace, this process's pid is another's.
	if (claim->page && claim->page->annex.pid_space != pid_space()) {
		mark_unseen(claim, UNSEEN_CONTAINER);
		let_go(claim);
		return false;
	}
	return !claim->page || claim->page->header.disowned || !withdraw_if_crowded(claim);
}

// claim_for_mpi makes this process the holder of a page, as it enters MPI_Init.
bool claim_for_mpi(struct claim *claim)
{
	if (!may_claim(claim))
		return false;
	if (take_over(claim))
		return true;
	let_go(claim);
	if (!*given_rank(claim->env))
		tell_fates(claim, true);
	claim_anew(claim, PHASE_BEFORE_INIT, NULL);
	return claim->page;
}

// claim_for_torch is the same for init_process_group. A world need not be the launcher's
// ranks: each of those may start several of its own, and may be one of them itself.
bool claim_for_torch(struct claim *claim, const struct world *world)
{
	if (!may_claim(claim))
		return false;
	struct page *page = claim->page;
	uint64_t given = given_size(claim->env);
	if (page && world->size == 1 && given != 1) {
		page->torch.alone = 1;
		return false;
	}
	bool holds = page && is_self(page->header.holder);
	bool fits = (given == (uint64_t)world->size || !given) && *given_rank(claim->env);
	bool spawned = !holds && is_python(link_at(proc_path(sys(getppid), "exe").chars).chars);
	if ((holds || (fits && !spawned)) && take_over(claim)) {
		if (!fits)
			join_world(page, world);
	} else {
		disown(claim);
		let_go(claim);
		if (!*given_rank(claim->env))
			tell_fates(claim, false);
		claim_anew(claim, PHASE_BEFORE_INIT, world);
	}
	return taps_writes = claim->page;
}

// linger gives the collector time to deliver the end, before the scheduler kills
// it along with the step or job.
static void linger(struct claim *claim)
{
	struct header *header = &claim->page->header;
	STORE(header->lingering, 1);
	touch(claim->path.chars);
	for (int64_t end = now_ms() + LINGER_MS; !LOAD(header->released) && now_ms() < end;)
		nap();
}

// end_reading_back has the forwarder read the last of the rank's files and close
// them, before the job goes on to write to them or remove them.
static void end_reading_back(struct page *page)
{
	STORE(page->annex.ending, 1);
	if (!is_read_back(page, 0) && !is_read_back(page, 1))
		return;
	poke(page->header.forwarder);
	for (int64_t end = now_ms() + READ_BACK_MS; (is_read_back(page, 0) || is_read_back(page, 1)) && now_ms() < end;) {
		if (!is_alive(page->header.forwarder))
			return;
		nap();
	}
}

// end_claim runs as the process exits, perhaps in a signal handler or in a
// descendant, which has the page mapped but is not the rank.
void end_claim(struct claim *claim, int status)
{
	struct header *header = &claim->page->header;
	struct process self = {sys(getpid), 0};
	if (self.pid == header->holder.pid || self.pid == header->claimer.pid)
		self = identify(self.pid);
	bool holder = is_same(header->holder, self), claimer = is_same(header->claimer, self);
	if (!holder && !claimer)
		return;
	uint64_t at = now_ns();
	bool lingers = claimer && claim->lingers && !header->disowned && can_start_collector(claim);
	for (int i = 0; lingers && i < STREAMS; i++)
		sys(close, 1 + i); // so that the rings are closed by the time it lingers
	drain(claim->page, 0);
	if (claimer)
		end_reading_back(claim->page);
	// PyTorch has no call that a rank must make at its end.
	if (holder && claim->page->torch.joined && !(status & 0xff) && header->phase != PHASE_UNSEEN)
		header->phase = PHASE_FINALIZED;
	if (holder && ((status & 0xff) || is_in_mpi(claim->page)))
		note_own_end(claim, at, CAUSE_EXIT, 0, 0);
	if (holder) {
		STORE(header->exit, EXIT_STATUS | (status & 0xff));
		await_report(claim);
	}
	if (lingers)
		linger(claim);
}
