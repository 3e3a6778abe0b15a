// The two things that only Python knows. Both are asked as a group is set up, on a
// thread that runs Python, through its stable interface.
#include "torch.h"

#define PYTHON(type, name) ((type(*)())find_symbol(#name))

// enter_python takes the interpreter's lock, which the thread has, or has just let go of.
static bool enter_python(int *state)
{
	FOR_EACH(name, "PyGILState_GetThisThreadState\0PyGILState_Ensure\0PyGILState_Release\0PyEval_GetGlobals\0PyEval_GetLocals\0"
		       "PyDict_GetItemString\0PyImport_GetModuleDict\0PyModule_GetDict\0PyLong_AsLong\0PyUnicode_AsUTF8\0PyErr_Clear\0")
		if (!find_symbol(name))
			return false;
	if (!PYTHON(void *, PyGILState_GetThisThreadState)())
		return false;
	*state = PYTHON(int, PyGILState_Ensure)();
	return true;
}

static void leave_python(int state)
{
	PYTHON(void, PyErr_Clear)();
	PYTHON(void, PyGILState_Release)(state);
}

// These borrow, and take NULL for what was not found.
static void *item(void *dictionary, const char *key)
{
	return dictionary ? PYTHON(void *, PyDict_GetItemString)(dictionary, key) : NULL;
}

static const char *text_of(void *object)
{
	const char *text = object ? PYTHON(const char *, PyUnicode_AsUTF8)(object) : NULL;
	return text ? text : "";
}

static int number_of(void *object)
{
	return object ? PYTHON(long, PyLong_AsLong)(object) : -1;
}

// is_in_rendezvous tells the store that init_process_group makes from any other, and gives the
// rank and size. A store is not told the rank, and the others may never come to it.
bool is_in_rendezvous(struct world *world)
{
	int state;
	if (!enter_python(&state))
		return false;
	bool found = equal(text_of(item(PYTHON(void *, PyEval_GetGlobals)(), "__name__")), "torch.distributed.rendezvous");
	if (found) {
		void *locals = PYTHON(void *, PyEval_GetLocals)();
		world->rank = number_of(item(locals, "rank"));
		world->size = number_of(item(locals, "world_size"));
	}
	leave_python(state);
	return found && world->rank >= 0 && world->rank < world->size;
}

void copy_torch_version(char *to, size_t size)
{
	int state;
	if (!enter_python(&state))
		return;
	void *module = item(PYTHON(void *, PyImport_GetModuleDict)(), "torch.version");
	copy_string(to, size, text_of(item(module ? PYTHON(void *, PyModule_GetDict)(module) : NULL, "__version__")));
	leave_python(state);
}
