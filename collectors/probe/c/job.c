// Whether the probe is switched on in a process, for which job, and how it
// reaches the processes that this one starts.
#include "rank.h"

// is_named also matches a distribution's suffix, as in mpirun.mpich, and the quotes
// that Hydra puts around a path.
bool is_named(const char *program, const char *names)
{
	for (const char *c = program; *c; c++)
		if (*c == '/')
			program = c + 1;
	FOR_EACH(name, names) {
		const char *rest = after_prefix(program, name);
		if (rest && (*rest == 0 || *rest == '.' || *rest == '"'))
			return true;
	}
	return false;
}

bool is_python(const char *program)
{
	return is_named(program, "python\0python3\0");
}

// is_torch_agent is as IsTorchAgent in Go. An agent that goes by another name is found out by its first rank.
bool is_torch_agent(char **argv)
{
	if (!argv || !is_python(argv[0]))
		return false;
	for (argv++; *argv && **argv == '-';)
		argv++;
	const char *script = *argv ? *argv : "";
	for (const char *rest; (rest = after_text(script, "/"));)
		script = rest;
	FOR_EACH(name, TORCH_AGENTS)
		if (equal(script, name))
			return true;
	return false;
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
	if (!after_prefix(status_of(task).name, STEP_DAEMON))
		return false;
	long ancestor = sys(getppid);
	for (int depth = 0; depth < 32 && ancestor > 1 && ancestor != task; depth++)
		ancestor = status_of(ancestor).parent;
	return ancestor == task;
}

static bool is_opted_out(char **env)
{
	const char *disable = variable(env, "RANKWATCH_DISABLE");
	if (!*disable)
		disable = variable(env, "SLURM_RANKWATCH_DISABLE");
	return *disable && !equal(disable, "0");
}

// raw_job_id is as Env.RawID in Go.
static struct text raw_job_id(char **env)
{
	struct text id = {0};
	append(&id, variable(env, "SLURM_JOB_ID"));
	if (!id.size && *variable(env, "JOB_ID") && *variable(env, "SGE_ROOT")) {
		append(&id, variable(env, "JOB_ID"));
		append(&id, "_");
		append(&id, variable(env, "SGE_TASK_ID"));
	}
	return id;
}

// A job inherits the folder of the one that submitted it. On a node that both are
// on, its ranks would pass for that job's.
static void take_own_folder(struct claim *claim, const struct text *id)
{
	const char *owner = variable(claim->env, "RANKWATCH_DIR_OF");
	struct text *folder = &claim->folder;
	if (!*owner || !id->size || equal(owner, id->chars))
		return;
	for (size_t i = folder->size; i > 0 && folder->chars[i] != '/'; i--)
		if (folder->chars[i] == '+')
			folder->size = i;
	append(folder, "+");
	append(folder, id->chars);
	claim->env = with_variable(with_variable(claim->env, "RANKWATCH_DIR", folder->chars), "RANKWATCH_DIR_OF", id->chars);
}

// configure reports whether the probe is switched on.
bool configure(struct claim *claim, const char *library)
{
	const char *folder = variable(claim->env, "RANKWATCH_DIR");
	if (*folder != '/' || is_opted_out(claim->env) || in_task_script(claim->env))
		return false;
	struct text id = raw_job_id(claim->env);
	claim->library = library;
	claim->lingers = id.size > 0;
	append(&claim->binary, variable(claim->env, "RANKWATCH_BIN"));
	append(&claim->folder, folder);
	take_own_folder(claim, &id);
	return !claim->folder.cut;
}

// pass_on is for the programs that would lose the probe, or take it where it cannot
// load. first_env is the environment as the kernel gave it.
void pass_on(struct claim *claim, char **first_env, const char *library, char **argv)
{
	bool slurm = is_named(argv[0], SLURM_CLIENTS);
	if (slurm && is_opted_out(claim->env)) {
		claim->env = with_variable(claim->env, "SLURM_RANKWATCH_DISABLE", "1");
	} else if (slurm && leave_out_of_pyxis(claim->env, library, argv)) {
		say_unwatched(claim->env, "the container is not given the probe's folder; add that to --container-mounts");
	} else if (slurm) {
		claim->env = pass_through_slurm(claim->env, library, argv);
	} else if (is_named(argv[0], TASK_SHELLS)) {
		pass_through_qrsh(claim->env, library, argv);
	} else if (is_named(argv[0], CONTAINERS)) {
		mark_unseen(claim, UNSEEN_CONTAINER);
		carry_into_container(first_env, library);
		claim->env = with_variable(claim->env, "LD_PRELOAD", variable(first_env, "LD_PRELOAD"));
	}
}
