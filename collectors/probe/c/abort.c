// A rank that aborts asks its launcher to end the job, which may then read no more
// output. So what has been written is passed on first, and the abort noted.
#include "libc.h"

enum { ANY_SOCKET = -1 };

bool listens_for_abort;
static int pmi_fd;

// With a port, the library makes its own socket.
void listen_for_abort(void)
{
	const char *fd = variable(environ, "PMI_FD");
	pmi_fd = *fd ? (int)parse_number(fd) : ANY_SOCKET;
	listens_for_abort = *fd || *variable(environ, "PMI_PORT");
}

// The rank that says why need not be the one that aborts first.
void note_abort(uint32_t cause, int code, uint64_t site)
{
	if (!own_claim.page)
		return;
	uint64_t at = now_ns();
	drain(own_claim.page, 0);
	if (is_self(own_claim.page->header.holder)) {
		note_own_end(&own_claim, at, cause, code, site);
		await_report(&own_claim);
	}
	drain_neighbours(&own_claim);
}

// PMI-2 puts six digits of length before the command.
void notice_abort(int fd, const char *data, size_t size)
{
	enum { LENGTH = 6, LEAST = LENGTH + sizeof "cmd=abort" - 1 };
	if ((fd == pmi_fd || (pmi_fd == ANY_SOCKET && fd > 2)) && data && size >= LEAST &&
	    (after_prefix(data, "cmd=abort") || after_prefix(data + LENGTH, "cmd=abort")))
		note_abort(CAUSE_ERROR, 0, 0);
}
