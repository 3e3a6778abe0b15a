// The page's file.
#include "rank.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

// make_folder refuses a folder that another user has made or could write to.
bool make_folder(const char *folder)
{
	struct stat info;
	sys(mkdirat, AT_FDCWD, folder, 0700);
	if (sys(newfstatat, AT_FDCWD, folder, &info, AT_SYMLINK_NOFOLLOW) < 0)
		return false;
	return S_ISDIR(info.st_mode) && info.st_uid == sys(geteuid) && !(info.st_mode & 022);
}

bool has_name(int fd)
{
	struct stat info;
	return sys(fstat, fd, &info) == 0 && info.st_nlink > 0;
}

struct text page_path(const struct text *folder, struct process maker)
{
	struct text path = *folder;
	append(&path, "/");
	append_number(&path, maker.pid);
	append(&path, "-");
	append_number(&path, maker.start);
	append(&path, ".page");
	return path;
}

bool is_in_folder(const struct claim *claim, const char *path)
{
	// By its last part, since /proc spells a path without its links.
	const char *name = claim->folder.chars;
	for (const char *c = name; *c; c++)
		if (*c == '/')
			name = c;
	const char *rest = after_text(path, name);
	return rest && *rest == '/';
}

struct page *map_page(int fd)
{
	long address = sys(mmap, NULL, sizeof(struct page), PROT_READ | PROT_WRITE, MAP_SHARED, fd);
	return address < 0 ? NULL : (struct page *)address;
}

static bool is_own_page(const char *path)
{
	struct stat info;
	return sys(newfstatat, AT_FDCWD, path, &info, 0) == 0 && S_ISREG(info.st_mode) &&
	       info.st_uid == sys(geteuid) && info.st_size >= (off_t)sizeof(struct page);
}

// A collector that expects to be killed removes the names early; the forwarder still has the page open.
int open_page_file(const char *path, long forwarder)
{
	struct text held = fd_path(forwarder, FD_PAGE);
	int fd = is_own_page(path) ? open_file(path, O_RDWR) : -1;
	return fd < 0 && is_own_page(held.chars) ? open_file(held.chars, O_RDWR) : fd;
}

// open_page maps a page that this user has finished making.
struct page *open_page(const char *path, long forwarder)
{
	int fd = open_page_file(path, forwarder);
	uint64_t magic = 0;
	sys(pread64, fd, &magic, sizeof magic, 0);
	struct page *page = magic == MAGIC ? map_page(fd) : NULL;
	sys(close, fd);
	return page;
}

// visit_neighbours visits the pages of the job's ranks on this node, which may have no names.
void visit_neighbours(const struct claim *claim, void (*visit)(struct page *, int64_t), int64_t argument)
{
	struct listing processes;
	open_listing(&processes, "/proc");
	for (long pid; (pid = next_number(&processes));) {
		struct text held = fd_path(pid, FD_PAGE), name = link_at(held.chars);
		struct page *page = is_in_folder(claim, name.chars) ? open_page(held.chars, 0) : NULL;
		if (page && page->header.forwarder.pid == pid)
			visit(page, argument);
		if (page)
			release(page, sizeof *page);
	}
	sys(close, processes.fd);
}

// touch wakes a collector that watches the folder.
void touch(const char *path)
{
	sys(utimensat, AT_FDCWD, path, NULL, 0);
}

static size_t kept_variables(char **env, char *buffer)
{
	size_t used = 0;
	for (; *env; env++) {
		size_t size = length(*env) + 1;
		if (!has_any_prefix(*env, KEPT_VARIABLES) || after_prefix(*env, "RANKWATCH_TOKEN=") ||
		    after_prefix(*env, "RANKWATCH_ADMIN_TOKEN=") || size > MAX_TEXT / 8 || size > MAX_TEXT - used)
			continue;
		memcpy(buffer + used, *env, size);
		used += size;
	}
	return used;
}

static size_t command_line(long pid, char *buffer)
{
	return read_file(proc_path(pid, "cmdline").chars, buffer, 4096);
}

static bool write_text(struct header *header, int fd, int index, const char *text, size_t size)
{
	header->text_sizes[index] = size;
	return sys(pwrite64, fd, text, size, TEXT_OFFSET + index * MAX_TEXT) == (long)size;
}

static bool write_texts(struct header *header, int fd, char **env)
{
	char *buffer = allocate(MAX_TEXT);
	if (!buffer)
		return false;
	bool written = write_text(header, fd, 0, buffer, kept_variables(env, buffer)) &&
		       write_text(header, fd, 1, buffer, command_line(sys(getpid), buffer)) &&
		       write_text(header, fd, 2, buffer, command_line(sys(getppid), buffer));
	release(buffer, MAX_TEXT);
	return written;
}

static bool back(int fd, size_t start, size_t end)
{
	long result;
	do
		result = sys(fallocate, fd, 0, start, end - start);
	while (result == -EINTR);
	return result == 0;
}

static bool may_grow_to(size_t size)
{
	struct rlimit limit;
	return sys(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) == 0 && limit.rlim_cur >= size;
}

// reserve makes sure that no store to the page can raise SIGBUS on a full file
// system, and no write SIGXFSZ under `ulimit -f`. The tables that grow see to that themselves.
static bool reserve(int fd)
{
	return may_grow_to(RING_OFFSET) && back(fd, 0, offsetof(struct page, comms)) &&
	       back(fd, offsetof(struct page, annex), offsetof(struct page, tags)) &&
	       back(fd, offsetof(struct page, fate), sizeof(struct page)) && sys(ftruncate, fd, TEXT_OFFSET) == 0;
}

static bool make_long(int fd)
{
	const size_t size = LARGE_OFFSET + sizeof(struct large);
	return may_grow_to(size) && sys(ftruncate, fd, size) == 0;
}

static int create_file(const struct claim *claim)
{
	// A collector that is just leaving may remove the folder between the steps.
	int fd = -ENOENT;
	for (int attempt = 0; attempt < 3 && fd == -ENOENT; attempt++)
		if (make_folder(claim->folder.chars))
			fd = open_file(claim->path.chars, O_RDWR | O_CREAT | O_EXCL);
	return fd;
}

// create_page makes this process's page, all but its magic, and returns its
// descriptor. If it fails it leaves nothing behind.
int create_page(struct claim *claim, uint64_t identity)
{
	struct process self = identify(sys(getpid));
	claim->path = page_path(&claim->folder, self);
	// Process 1 adopts every helper, and would wait for them.
	uint64_t space = self.pid == 1 ? 0 : pid_space();
	int fd = space && self.start && !claim->path.cut ? create_file(claim) : -1;
	if (fd < 0)
		return -1;
	struct page *page = reserve(fd) ? map_page(fd) : NULL;
	if (!page || !write_texts(&page->header, fd, claim->env)) {
		if (page)
			release(page, sizeof *page);
		sys(close, fd);
		sys(unlinkat, AT_FDCWD, claim->path.chars, 0);
		sys(unlinkat, AT_FDCWD, claim->folder.chars, AT_REMOVEDIR);
		return -1;
	}
	page->header.identity = identity;
	page->header.claimer = page->header.holder = self;
	page->header.rank = -1;
	page->annex.pid_space = space;
	if (is_named(status_of(sys(getppid)).name, MPIRUNS DAEMONS))
		page->fate.launcher = identify(sys(getppid));
	page->annex.large = make_long(fd) ? LARGE_FITS : 0;
	claim->page = page;
	return fd;
}
