// A rank that aborts asks its launcher to end the job, which may then read no more
// output. So what has been written is passed on first.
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
void pass_on_last_words(void)
{
	if (!own_claim.page)
		return;
	drain(own_claim.page, 0);
	drain_neighbours(&own_claim);
}

// PMI-2 puts six digits of length before the command.
void notice_abort(int fd, const char *data, size_t size)
{
	enum { LENGTH = 6, LEAST = LENGTH + sizeof "cmd=abort" - 1 };
	if ((fd == pmi_fd || (pmi_fd == ANY_SOCKET && fd > 2)) && data && size >= LEAST &&
	    (after_prefix(data, "cmd=abort") || after_prefix(data + LENGTH, "cmd=abort")))
		pass_on_last_words();
}
