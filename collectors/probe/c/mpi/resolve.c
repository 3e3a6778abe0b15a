// Finding the MPI library's own functions.
#include "record.h"

#include <dlfcn.h>
#include <link.h>

struct search {
	int skip;
	char name[1024];
};

// The loader's lock is held here, so the object is opened only afterwards.
static int name_of_object(struct dl_phdr_info *object, size_t size, void *data)
{
	(void)size;
	struct search *search = data;
	if (search->skip-- > 0)
		return 0;
	copy_string(search->name, sizeof search->name, object->dlpi_name);
	return 1;
}

// find_in_objects also sees libraries loaded with RTLD_LOCAL, as mpi4py's MPI is.
// The one that has the symbol stays open, so the address stays good.
static void *find_in_objects(const char *name)
{
	for (int index = 1;; index++) {
		struct search search = {.skip = index};
		if (!dl_iterate_phdr(name_of_object, &search))
			return NULL;
		void *object = dlopen(search.name, RTLD_LAZY | RTLD_NOLOAD);
		if (!object)
			continue;
		void *symbol = dlsym(object, name);
		if (symbol)
			return symbol;
		dlclose(object);
	}
}

static void *find(void *scope, const char *name)
{
	void *symbol = dlsym(scope, name);
	if (!symbol) {
		symbol = find_in_objects(name);
		dlerror(); // or the application would take our miss for its own
	}
	return symbol;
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
	*cache = real;
	return real;
}
