// Finding the MPI library's own functions.
#include "record.h"

#include "../libc.h"

// look_up also sees libraries loaded with RTLD_LOCAL, as mpi4py's MPI is. Such a
// one is then kept open, so that the address stays good.
static void *find(void *scope, const char *name)
{
	void *symbol = dlsym ? dlsym(scope, name) : NULL;
	if (symbol)
		return symbol;
	struct found found = look_up(name, scope == RTLD_NEXT);
	if (dlopen && found.address)
		dlopen(found.object, RTLD_LAZY | RTLD_NOLOAD);
	if (dlerror)
		dlerror(); // or the application would take our miss for its own
	return found.address;
}

function find_function(const char *name)
{
	return find(RTLD_NEXT, name);
}

// find_symbol is for data, of which the executable may hold the copy that counts.
void *find_symbol(const char *name)
{
	return find(RTLD_DEFAULT, name);
}

// missing answers a program that found a wrapper through a weak reference, and
// has no such function.
static int missing(void)
{
	enum { SOME_ERROR = 15 };
	return SOME_ERROR;
}

function resolve(function *cache, const char *name)
{
	function real = find_function(name);
	if (!real)
		return missing;
	note_first_use(name);
	*cache = real;
	return real;
}
