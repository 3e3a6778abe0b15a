// Keeping the probe in LD_PRELOAD where it can load, and out of it where the
// loader would complain that it cannot.
#include "rank.h"

#define CARRIED "/proc/self/fd/"

enum { CARRIED_FD = 200 }; // above those that programs and shells choose by hand

// An entry is a part of LD_PRELOAD.
struct entry {
	const char *start, *end;
};

static bool ends_entry(char c)
{
	return !c || c == ':' || c == ' ';
}

// own_entry has no start if the probe is not in the list.
static struct entry own_entry(const char *list, const char *library)
{
	for (const char *start = list, *end, *name; *start; start = *end ? end + 1 : end) {
		for (end = name = start; !ends_entry(*end); end++)
			if (*end == '/')
				name = end + 1;
		const char *rest = after_prefix(start, library);
		if (after_prefix(name, "librankwatch") || rest == end)
			return (struct entry){start, end};
	}
	return (struct entry){0};
}

static struct text entry_text(struct entry entry)
{
	struct text text = {0};
	if ((size_t)(entry.end - entry.start) < sizeof text.chars)
		memcpy(text.chars, entry.start, text.size = entry.end - entry.start);
	return text;
}

// replace_entry writes the whole variable, with another path for the probe, or
// with none. It needs room for the list, the path and the variable's name.
static char *replace_entry(char *to, const char *list, struct entry entry, const char *path)
{
	if (!*path && entry.start > list)
		entry.start--;
	else if (!*path && *entry.end)
		entry.end++;
	char *next = put(to, "LD_PRELOAD=");
	memcpy(next, list, entry.start - list);
	put(put(next + (entry.start - list), path), entry.end);
	return to;
}

// rename_probe changes the environment in place, because Go's runtime takes it
// from where the kernel put it.
static void rename_probe(char **env, const char *library, const char *path)
{
	for (; *env; env++) {
		const char *list = after_prefix(*env, "LD_PRELOAD=");
		struct entry entry = list ? own_entry(list, library) : (struct entry){0};
		char *changed = entry.start ? allocate(length(*env) + length(path) + 1) : NULL;
		if (changed)
			*env = replace_entry(changed, list, entry, path);
	}
}

// exec_without_lost_probe is exec for a process that may have changed its root, or
// outlived the probe's file. It allocates nothing, as it may run after vfork.
int exec_without_lost_probe(exec_function exec, const char *path, char *const *argv, char **env)
{
	const char *list = variable(env, "LD_PRELOAD");
	struct entry entry = own_library ? own_entry(list, own_library) : (struct entry){0};
	if (!entry.start || is_there(own_library))
		return exec(path, argv, env);
	size_t count = 0, kept = 0;
	while (env[count])
		count++;
	char *copy[count + 1], shorter[length(list) + sizeof "LD_PRELOAD="];
	bool alone = entry.start == list && !*entry.end;
	for (size_t i = 0; i < count; i++) {
		if (after_prefix(env[i], "LD_PRELOAD=") != list)
			copy[kept++] = env[i];
		else if (!alone)
			copy[kept++] = replace_entry(shorter, list, entry, "");
	}
	copy[kept] = NULL;
	return exec(path, argv, copy);
}

// carry_into_container is for Apptainer, which passes LD_PRELOAD on to a root that
// may lack the probe, and does so where no wrapper of ours runs. It passes open
// descriptors on too.
void carry_into_container(char **env, const char *library)
{
	int file = open_file(library, O_RDONLY);
	long fd = sys(fcntl, file, F_DUPFD, CARRIED_FD);
	sys(close, file);
	struct text path = {0};
	if (fd >= 0) {
		append(&path, CARRIED);
		append_number(&path, fd);
	}
	rename_probe(env, library, path.chars);
}

// unpack reports whether the probe was carried here. Descendants get it by its own
// name if that can be seen from here, and otherwise not at all.
bool unpack(char **env, const char **library)
{
	static struct text name;
	const char *fd = after_prefix(*library, CARRIED);
	if (!fd)
		return false;
	name = link_at(*library);
	rename_probe(env, *library, is_there(name.chars) ? name.chars : "");
	sys(close, parse_number(fd));
	*library = name.chars;
	return true;
}

static bool has_item(const char *list, const char *name)
{
	for (const char *item = list; item; item = after_text(item, ",")) {
		const char *rest = after_prefix(item, name);
		if (rest && (!*rest || *rest == ',' || *rest == '='))
			return true;
	}
	return false;
}

// export_ours returns the prefix and a value for Slurm's --export that lets our
// variables through too, or NULL if the value is to stay.
static char *export_ours(char **env, const char *library, const char *prefix, const char *list)
{
	struct text probe = entry_text(own_entry(variable(env, "LD_PRELOAD"), library));
	if (!*list || !probe.size || has_item(list, "ALL") || has_item(list, "all") || has_item(list, "NIL"))
		return NULL;
	size_t size = length(prefix) + length(list) + probe.size + sizeof ",LD_PRELOAD=";
	for (char **entry = env; *entry; entry++)
		size += after_prefix(*entry, "RANKWATCH_") ? length(*entry) + 1 : 0;
	char *value = allocate(size), *next = value;
	if (!value)
		return NULL;
	next = put(next, prefix);
	if (!has_item(list, "NONE") && !has_item(list, "none"))
		next = put(put(next, list), ",");
	for (char **entry = env; *entry; entry++) {
		if (!after_prefix(*entry, "RANKWATCH_"))
			continue;
		char *name = next;
		for (const char *c = *entry; *c && *c != '='; c++)
			*next++ = *c;
		*next = 0;
		next = has_item(list, name) ? name : put(next, ",");
	}
	if (has_item(list, "LD_PRELOAD"))
		next[-1] = 0;
	else
		put(put(next, "LD_PRELOAD="), probe.chars);
	return value;
}

// takes_value knows srun's usual options. After any other that takes one, the rest
// of the line is left alone, since the program's own arguments must never change.
static bool takes_value(const char *option, const char *next)
{
	static const char long_ones[] =
		"--account\0--chdir\0--constraint\0--container-image\0--container-mounts\0--container-name\0--cpu-bind\0"
		"--distribution\0--error\0--exclude\0--gpu-bind\0--gres\0--hint\0--input\0--job-name\0--mem-bind\0--mpi\0"
		"--nodelist\0--output\0--partition\0--qos\0--reservation\0";
	if (option[1] != '-')
		return option[1] && !option[2] && after_text("ABCDGJLMNSTWcdeimnopqrtwx", option + 1);
	FOR_EACH(name, long_ones)
		if (equal(option, name))
			return true;
	return !after_text(option, "=") && parse_number(next) > 0 && !is_there(next);
}

// is_mounted reports whether a list of pyxis's mounts has the probe under its own path.
static bool is_mounted(const char *list, const char *library)
{
	for (const char *item = list; item; item = after_text(item, ",")) {
		size_t size = 0;
		while (item[size] && item[size] == library[size])
			size++;
		bool holds = size && (library[size] == '/' || item[size - 1] == '/');
		struct text source = entry_text((struct entry){item, item + size});
		const char *rest = item[size] == ':' ? after_prefix(item + size + 1, source.chars) : item + size;
		if (holds && rest && (!*rest || *rest == ',' || *rest == ':'))
			return true;
	}
	return false;
}

// leave_out_of_pyxis reports whether it has taken the probe out, for a container that
// is not given it. A site with the hook has each container given it.
bool leave_out_of_pyxis(char **env, const char *library, char **argv)
{
	bool contained = *variable(env, "PYXIS_CONTAINER_IMAGE"), at_home = *variable(env, "HOME") && after_prefix(library, variable(env, "HOME"));
	if (*variable(env, "RANKWATCH_HOOK") || is_mounted(variable(env, "PYXIS_CONTAINER_MOUNTS"), library))
		return false;
	for (char **word = argv + 1; *word; word++) {
		const char *mounts = equal(*word, "--container-mounts") ? word[1] : after_prefix(*word, "--container-mounts=");
		if (is_mounted(mounts, library) || (at_home && equal(*word, "--container-mount-home")))
			return false;
		contained = contained || has_any_prefix(*word, "--container-image\0--container-name\0");
	}
	if (contained)
		rename_probe(env, library, "");
	return contained;
}

// pass_through_slurm is for srun and sbatch, whose --export can drop all our variables.
char **pass_through_slurm(char **env, const char *library, char **argv)
{
	FOR_EACH(name, "SLURM_EXPORT_ENV\0SRUN_EXPORT_ENV\0SBATCH_EXPORT\0") {
		char *value = export_ours(env, library, "", variable(env, name));
		if (value)
			env = with_variable(env, name, value);
	}
	for (char **word = argv + 1; *word && ((**word == '-' && !equal(*word, "--")) || equal(*word, ":")); word++) {
		const char *list = after_prefix(*word, "--export="), *prefix = "--export=";
		if (equal(*word, "--export") && word[1])
			list = *++word, prefix = "";
		else if (**word == '-' && word[1] && takes_value(*word, word[1]))
			word++;
		char *changed = list ? export_ours(env, library, prefix, list) : NULL;
		if (changed)
			*word = changed;
	}
	return env;
}

// pass_through_qrsh has an MPI's daemon started through env, because Open Cluster
// Scheduler takes LD_PRELOAD out of a task's variables. It does not for a user who
// has a preload too, which must reach the task as it would have, or not.
void pass_through_qrsh(char **env, const char *library, char **argv)
{
	const char *list = variable(env, "LD_PRELOAD");
	struct entry entry = own_entry(list, library);
	if (entry.start != list || *entry.end || after_text(list, "'") || !argv[1] || !equal(argv[1], "-inherit"))
		return;
	for (char **word = argv + 1; *word && !equal(*word, "-noshell"); word++) {
		const char *daemon = *word;
		for (const char *rest; (rest = after_text(daemon, " "));)
			daemon = rest;
		char *changed = is_named(daemon, DAEMONS) ? allocate(length(*word) + length(list) + sizeof "env 'LD_PRELOAD=' ") : NULL;
		if (!changed)
			continue;
		memcpy(changed, *word, daemon - *word);
		put(put(put(put(changed + (daemon - *word), "env 'LD_PRELOAD="), list), "' "), daemon);
		*word = changed;
		return;
	}
}
