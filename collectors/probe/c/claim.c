// Which process is the rank. Its children inherit its variables, and launchers'
// daemons have some of them too. So the first process with a rank variable claims
// the rank, launchers never do, a descendant that calls MPI_Init takes the claim
// over, and other descendants touch nothing.
//
// RANKWATCH_CLAIM tells descendants. It is "IDENTITY:FORWARDER:PAGE" below a rank
// and "IDENTITY" below a launcher, where IDENTITY is a hash of the rank variables.
#include "rank.h"

#include <sys/prctl.h>
#include <time.h>

#define RANK_VARIABLES "OMPI_COMM_WORLD_RANK\0PMIX_RANK\0PMI_RANK\0PMI_ID\0PALS_RANKID\0MV2_COMM_WORLD_RANK\0"
#define LAUNCH_VARIABLES \
	"SLURM_JOB_ID\0SLURM_STEP_ID\0SLURM_PROCID\0PMIX_NAMESPACE\0PALS_APID\0MPI_LOCALRANKID\0RANKWATCH_LAUNCH\0"

#define MPIRUNS "mpirun\0mpiexec\0orterun\0prterun\0"
#define DAEMONS "orted\0prted\0hydra_pmi_proxy\0hydra_bstrap_proxy\0pmi_proxy\0palsd\0"
#define OTHER_LAUNCHERS "srun\0slurmstepd\0prte\0prun\0qrsh\0qrsh_starter\0"

enum { LINGER_MS = 3000 };

// is_named also matches a distribution's suffix, as in mpirun.mpich.
static bool is_named(const char *program, const char *names)
{
	for (const char *c = program; *c; c++)
		if (*c == '/')
			program = c + 1;
	FOR_EACH(name, names) {
		const char *rest = after_prefix(program, name);
		if (rest && (*rest == 0 || *rest == '.'))
			return true;
	}
	return false;
}

// A batch script has SLURM_PROCID but no step, and salloc's shell a special one.
static bool in_slurm_step(char **env)
{
	const char *step = variable(env, "SLURM_STEP_ID");
	return *step >= '0' && *step <= '9' && parse_number(step) < 0xfffffff0;
}

// Slurm's TaskProlog and TaskEpilog run with the task's variables. The prolog's
// mark leaks into the task, but the prolog alone descends from a task that has
// yet to exec.
static bool in_task_script(char **env)
{
	const char *context = variable(env, "SLURM_SCRIPT_CONTEXT");
	if (!equal(context, "prolog_task"))
		return equal(context, "epilog_task");
	long task = parse_number(variable(env, "SLURM_TASK_PID"));
	if (!after_prefix(status_of(task).name, "slurmstepd"))
		return false;
	long ancestor = sys(getppid);
	for (int depth = 0; depth < 32 && ancestor > 1 && ancestor != task; depth++)
		ancestor = status_of(ancestor).parent;
	return ancestor == task;
}

static bool has_rank_variable(char **env)
{
	FOR_EACH(name, RANK_VARIABLES)
		if (*variable(env, name))
			return true;
	return in_slurm_step(env) && *variable(env, "SLURM_PROCID");
}

static uint64_t identity_of(char **env)
{
	uint64_t hash = 0;
	FOR_EACH(name, RANK_VARIABLES LAUNCH_VARIABLES)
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

static bool open_page_of(struct claim *claim, struct process maker)
{
	claim->path = page_path(claim, maker);
	return (claim->page = open_page(claim->path.chars, 0));
}

static bool open_marked_page(struct claim *claim, const char *mark)
{
	const char *forwarder = next_field(mark);
	claim->path = (struct text){0};
	append(&claim->path, next_field(forwarder));
	return *forwarder && (claim->page = open_page(claim->path.chars, parse_number(forwarder)));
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
		let_go(claim);
	}
	return *mark && parse_number(mark) == identity ? DESCENDANT : UNRELATED;
}

// allow_tracing lets the collector take stacks under Yama. Naming its pid would
// not outlast its restart, and would undo the same call by MPI's shared-memory
// transports. The kernel still admits only the same user.
static void allow_tracing(void)
{
	sys(prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

static void claim_anew(struct claim *claim, uint32_t phase)
{
	int fd = create_page(claim, identity_of(claim->env));
	if (fd >= 0) {
		claim->page->header.phase = phase;
		allow_tracing();
		start_forwarder(claim, fd);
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
	bool disowns = relate(claim) == SAME_PROCESS || is_named(program, DAEMONS);
	if (disowns && claim->page && !has_begun_mpi(claim->page)) {
		claim->page->header.disowned = 1;
		touch(claim->path.chars);
	}
	let_go(claim);
	if (is_named(program, MPIRUNS))
		name_launch(claim);
	// Its ranks may not load the probe; the collector then finds them in /proc.
	if (is_named(program, MPIRUNS DAEMONS))
		start_collector_once(claim);
	tell_descendants(claim);
}

// configure reports whether the probe is switched on.
bool configure(struct claim *claim, char **env, const char *library)
{
	const char *folder = variable(env, "RANKWATCH_DIR");
	const char *disable = variable(env, "RANKWATCH_DISABLE");
	claim->env = env;
	if (*folder != '/' || (*disable && !equal(disable, "0")))
		return false;
	if (in_task_script(env))
		return false;
	claim->library = library;
	claim->lingers = *variable(env, "RANKWATCH_BIN") &&
			 (*variable(env, "SLURM_JOB_ID") || (*variable(env, "JOB_ID") && *variable(env, "SGE_ROOT")));
	append(&claim->folder, folder);
	return !claim->folder.cut;
}

// claim_at_start runs before the main of every process in the job.
void claim_at_start(struct claim *claim, const char *program)
{
	if (is_named(program, MPIRUNS DAEMONS OTHER_LAUNCHERS)) {
		become_launcher(claim, program);
		return;
	}
	if (is_named(program, "rankwatch\0"))
		return;
	if (!has_rank_variable(claim->env) && !*variable(claim->env, "RANKWATCH_CLAIM"))
		return;
	enum relation relation = relate(claim);
	if (relation == UNRELATED && has_rank_variable(claim->env))
		claim_anew(claim, PHASE_BEFORE_INIT);
	if (relation == SAME_PROCESS) {
		if (claim->page->header.phase == PHASE_UNSEEN)
			claim->page->header.phase = PHASE_BEFORE_INIT;
		tell_descendants(claim);
	}
}

// claim_for_exec runs before an exec of a program that may not load the probe.
void claim_for_exec(struct claim *claim)
{
	enum relation relation = relate(claim);
	if (relation == UNRELATED)
		claim_anew(claim, PHASE_UNSEEN);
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
	if (!is_self(header->holder)) {
		header->holder = identify(sys(getpid));
		STORE(header->exit, 0);
		allow_tracing();
		poke_forwarder(page);
		touch(claim->path.chars);
	}
	return true;
}

// claim_for_mpi makes this process the holder of a page, as it enters MPI_Init.
bool claim_for_mpi(struct claim *claim)
{
	if (take_over(claim))
		return true;
	let_go(claim);
	claim_anew(claim, PHASE_BEFORE_INIT);
	return claim->page;
}

// linger gives the collector time to deliver the end, before the scheduler kills
// it along with the step or job.
static void linger(struct claim *claim)
{
	struct header *header = &claim->page->header;
	STORE(header->lingering, 1);
	touch(claim->path.chars);
	struct timespec pause = {.tv_nsec = 2000000};
	for (int64_t end = now_ms() + LINGER_MS; !LOAD(header->released) && now_ms() < end;)
		sys(nanosleep, &pause, NULL);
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
	bool lingers = claimer && claim->lingers && !header->disowned;
	for (int i = 0; lingers && i < STREAMS; i++)
		sys(close, 1 + i); // so that the rings are closed by the time it lingers
	drain(claim->page);
	if (holder)
		STORE(header->exit, EXIT_STATUS | (status & 0xff));
	if (lingers)
		linger(claim);
}
