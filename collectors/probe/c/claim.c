// Which process is the rank. Its children inherit its variables, and launchers'
// daemons have some of them too. So the first process with a rank variable claims
// the rank, launchers never do, a descendant that calls MPI_Init takes the claim
// over, and other descendants touch nothing.
//
// RANKWATCH_CLAIM tells descendants. It is "IDENTITY:PAGE" below a rank and
// "IDENTITY:" below a launcher, where IDENTITY is a hash of the rank variables.
#include "rank.h"

#include <sys/prctl.h>
#include <time.h>

#define RANK_VARIABLES "OMPI_COMM_WORLD_RANK\0PMIX_RANK\0PMI_RANK\0PMI_ID\0PALS_RANKID\0MV2_COMM_WORLD_RANK\0"
#define LAUNCH_VARIABLES \
	"SLURM_JOB_ID\0SLURM_STEP_ID\0SLURM_PROCID\0PMIX_NAMESPACE\0PALS_APID\0MPI_LOCALRANKID\0RANKWATCH_LAUNCH\0"

#define MPIRUNS "mpirun\0mpiexec\0orterun\0prterun\0"
#define DAEMONS "orted\0prted\0hydra_pmi_proxy\0hydra_bstrap_proxy\0pmi_proxy\0palsd\0"
#define OTHER_LAUNCHERS "srun\0slurmstepd\0prte\0prun\0qrsh\0qrsh_starter\0"

enum { LINGER_MS = 1000 };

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

static void tell_descendants(struct claim *claim, const char *path)
{
	struct text value = {0};
	append_number(&value, identity_of(claim->env));
	append(&value, ":");
	append(&value, path);
	claim->env = with_variable(claim->env, "RANKWATCH_CLAIM", value.chars);
}

// peek reads a page's header without mapping it, and leaves magic 0 if it cannot.
static struct header peek(const char *path)
{
	struct header header = {0};
	int fd = open_file(path, O_RDONLY | O_NOFOLLOW);
	sys(pread64, fd, &header, sizeof header, 0);
	sys(close, fd);
	return header;
}

// is_descendant also sets claim->path, if the ancestor is a rank.
static bool is_descendant(struct claim *claim)
{
	uint64_t identity = identity_of(claim->env);
	const char *mark = variable(claim->env, "RANKWATCH_CLAIM");
	const char *named = mark;
	while (*named && *named++ != ':')
		;
	// A parent that keeps its own copy of the environment, as Go does, passes no mark.
	struct text path = {0};
	if (*named)
		append(&path, named);
	else
		path = page_path(claim, identify(sys(getppid)));

	// MPI_Init may have changed the rank variables since the claim.
	struct header header = peek(path.chars);
	bool in_mpi = header.phase != PHASE_BEFORE_INIT && header.phase != PHASE_UNSEEN;
	if (header.magic == MAGIC && (header.identity == identity || in_mpi)) {
		claim->path = path;
		return true;
	}
	return *mark && parse_number(mark) == identity;
}

// allow_tracing lets the collector take stacks under Yama. Naming its pid would
// not outlast its restart, and would undo the same call by MPI's shared-memory
// transports. The kernel still admits only the same user.
static void allow_tracing(void)
{
	sys(prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

// resume finds the page that this process made before an exec.
static bool resume(struct claim *claim)
{
	struct text path = page_path(claim, identify(sys(getpid)));
	claim->page = open_page(path.chars);
	if (!claim->page)
		return false;
	claim->path = path;
	tell_descendants(claim, path.chars);
	return true;
}

static bool claim_anew(struct claim *claim, uint32_t phase)
{
	int fd = create_page(claim, identity_of(claim->env));
	if (fd < 0) {
		// Or each descendant would try again, and one might pass for the rank.
		tell_descendants(claim, "");
		return false;
	}
	claim->page->header.phase = phase;
	allow_tracing();
	start_forwarder(claim, fd);
	sys(close, fd);
	tell_descendants(claim, claim->path.chars);
	return true;
}

// disown withdraws the claim of a script that has turned out to run a launcher.
static void disown(struct claim *claim)
{
	struct page *page = open_page(claim->path.chars);
	if (!page)
		return;
	if (page->header.phase == PHASE_BEFORE_INIT || page->header.phase == PHASE_UNSEEN)
		page->header.disowned = 1;
	release(page, sizeof *page);
	touch(claim->path.chars);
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
	claim->path = page_path(claim, identify(sys(getpid)));
	disown(claim);
	if (is_named(program, DAEMONS) && is_descendant(claim))
		disown(claim);
	if (is_named(program, MPIRUNS))
		name_launch(claim);
	// Its ranks may not load the probe; the collector then finds them in /proc.
	if (is_named(program, MPIRUNS DAEMONS))
		start_collector_once(claim);
	claim->path = (struct text){0};
	tell_descendants(claim, "");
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
	claim->lingers = in_slurm_step(env) && *variable(env, "RANKWATCH_BIN");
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
	if (resume(claim)) {
		if (claim->page->header.phase == PHASE_UNSEEN)
			claim->page->header.phase = PHASE_BEFORE_INIT;
	} else if (!is_descendant(claim) && has_rank_variable(claim->env)) {
		claim_anew(claim, PHASE_BEFORE_INIT);
	}
}

// claim_for_exec runs before an exec of a program that may not load the probe.
void claim_for_exec(struct claim *claim)
{
	if (resume(claim))
		claim->page->header.phase = PHASE_UNSEEN;
	else if (!is_descendant(claim))
		claim_anew(claim, PHASE_UNSEEN);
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
	struct page *page = claim->page ? claim->page : open_page(claim->path.chars);
	if (!page)
		return false;
	struct header *header = &page->header;
	bool used = header->phase != PHASE_BEFORE_INIT && header->phase != PHASE_UNSEEN;
	// A collector has given up a page that is disowned, and may have one that has ended.
	if (header->disowned || (used && !is_self(header->holder) && is_alive(header->holder)))
		return false;
	forget_mpi(page);
	claim->page = page;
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
	claim->page = NULL;
	return claim_anew(claim, PHASE_BEFORE_INIT);
}

// linger gives the collector time to deliver the end, before Slurm kills it
// along with the step.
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
// forked child, which has the page mapped but is not the rank.
void end_claim(struct claim *claim, int status)
{
	struct header *header = &claim->page->header;
	bool holder = is_self(header->holder), claimer = is_self(header->claimer);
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
