// Reading a rank's output back from the file that it goes to. A file is never
// replaced: programs seek in it, sync it, and rely on its errors.
#include "forward.h"

#include <sys/stat.h>

// A rank that shares a file keeps its mark long enough for the others to see it.
enum { SHOW_MARK_MS = 600 };

// Each follower marks its file with a read lock on one byte of the folder that all
// jobs' folders are in. A lock on the file itself could keep the program from taking one.
void begin_following(struct follower *follower, struct relay *relay, const char *folder)
{
	struct text parent = {0};
	append(&parent, folder);
	append(&parent, "/..");
	follower->lock = -1;
	for (int stream = 0; stream < STREAMS; stream++) {
		struct stat file;
		if (!is_read_back(relay->page, stream) || sys(fstat, FD_SOURCES + stream, &file) < 0)
			continue;
		if (follower->lock < 0)
			follower->lock = open_file(parent.chars, O_RDONLY | O_DIRECTORY);
		follower->marks[stream] = mix(mix(0, file.st_dev), file.st_ino) >> 2;
		relay->transit->file_offsets[stream] = sys(lseek, FD_SOURCES + stream, 0, SEEK_CUR);
		struct flock mark = {.l_type = F_RDLCK, .l_start = follower->marks[stream], .l_len = 1};
		sys(fcntl, follower->lock, F_OFD_SETLK, &mark);
	}
}

static bool is_shared(const struct follower *follower, int stream)
{
	struct flock other = {.l_type = F_WRLCK, .l_start = follower->marks[stream], .l_len = 1};
	return sys(fcntl, follower->lock, F_OFD_GETLK, &other) == 0 && other.l_type != F_UNLCK;
}

// read_back stops at the size that the file had before is_shared was asked.
static void read_back(struct relay *relay, int stream, uint64_t size)
{
	struct ring *ring = &relay->page->header.rings[stream];
	uint64_t *offset = &relay->transit->file_offsets[stream];
	char *bytes = relay->transit->passages[stream].bytes;
	if (*offset > size) // it was cut short
		*offset = size;
	if (size - *offset > RING_SIZE) {
		ring_skip(ring, size - *offset - RING_SIZE);
		*offset = size - RING_SIZE;
	}
	while (*offset < size) {
		long got = sys(pread64, FD_SOURCES + stream, bytes, size - *offset < PIECE ? size - *offset : PIECE, *offset);
		if (got <= 0)
			return;
		ring_append(relay->page, FD_PAGE, stream, bytes, got);
		*offset += got;
	}
}

// follow_files reports whether there will be more to do.
bool follow_files(struct follower *follower, struct relay *relay, bool last)
{
	struct page *page = relay->page;
	for (int stream = 0; stream < STREAMS; stream++) {
		struct stat file;
		if (last && is_tapped(page, stream))
			STORE(page->header.rings[stream].state, RING_CLOSED);
		if (!is_read_back(page, stream))
			continue;
		bool sized = sys(fstat, FD_SOURCES + stream, &file) == 0, shared = is_shared(follower, stream);
		if (shared) {
			STORE(page->annex.routes[stream], ROUTE_SHARED_FILE);
			follower->stay_until = now_ms() + SHOW_MARK_MS;
		} else if (sized) {
			read_back(relay, stream, file.st_size);
		}
		if (last && !shared) {
			struct flock mark = {.l_type = F_UNLCK, .l_start = follower->marks[stream], .l_len = 1};
			sys(fcntl, follower->lock, F_OFD_SETLK, &mark);
		}
		if (last || shared) {
			sys(close, FD_SOURCES + stream);
			STORE(page->header.rings[stream].state, RING_CLOSED);
		}
	}
	return is_read_back(page, 0) || is_read_back(page, 1) || now_ms() < follower->stay_until;
}
