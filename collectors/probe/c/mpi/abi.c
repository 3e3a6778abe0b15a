// Telling which of the three ABIs the process's MPI has.
#include "record.h"

struct abi abi;
struct queries mpi;

static bool is_standard_abi(void)
{
	int major = -1, minor = -1;
	function get_version = find_function("PMPI_Abi_get_version");
	if (!get_version || get_version(&major, &minor) != 0 || major != 1)
		return false;
	abi = (struct abi){
		.handle_mask = UINTPTR_MAX,
		.world = 0x101, .self = 0x102, .comm_null = 0x100,
		.request_null = 0x180, .type_null = 0x200,
		.done_mask = UINTPTR_MAX, .request_done = 0x180,
		.any_source = -1, .thread_multiple = 4096,
		.status_size = 8, .in_place = 1, .replace = 0x3c, .no_op = 0x3d,
	};
	return true;
}

static bool is_open_mpi(void)
{
	abi = (struct abi){
		.handle_mask = UINTPTR_MAX, .done_mask = UINTPTR_MAX,
		.world = (word)find_symbol("ompi_mpi_comm_world"),
		.any_source = -1, .thread_multiple = 3,
		.status_size = 6, .in_place = 1, .ends_world_last = true,
	};
	if (!abi.world)
		return false;
	abi.self = (word)find_symbol("ompi_mpi_comm_self");
	abi.comm_null = (word)find_symbol("ompi_mpi_comm_null");
	abi.request_null = (word)find_symbol("ompi_request_null");
	abi.request_done = (word)find_symbol("ompi_request_empty");
	abi.type_null = (word)find_symbol("ompi_mpi_datatype_null");
	abi.replace = (word)find_symbol("ompi_mpi_op_replace");
	abi.no_op = (word)find_symbol("ompi_mpi_op_no_op");
	return abi.self && abi.comm_null && abi.request_null;
}

// A shim between ABIs may pass MPICH's version on, but not this symbol of its ABI.
static bool is_mpich(const char *version)
{
	if (!has_any_prefix(version, "MPICH\0Intel(R) MPI\0MVAPICH\0MPI VERSION    : CRAY MPICH\0") ||
	    !find_function("MPIR_Dup_fn"))
		return false;
	abi = (struct abi){
		.handle_mask = UINT32_MAX,
		.world = 0x44000000, .self = 0x44000001, .comm_null = 0x04000000,
		.request_null = 0x2c000000, .type_null = 0x0c000000,
		.done_mask = 0x80000000, .request_done = 0, // the built-in and the invalid kind of handle
		.status_ignore = 1, .type_mask = 0x3c000000, .type_kind = 0x0c000000,
		.any_source = -2, .thread_multiple = 3,
		.status_size = 5, .status_source = 2,
		.in_place = -1, .replace = 0x5800000d, .no_op = 0x5800000e,
	};
	return true;
}

static bool find_queries(void)
{
#define FIND(name) (mpi.name = find_function("PMPI_" #name))
	return FIND(Comm_rank) && FIND(Comm_size) && FIND(Comm_test_inter) && FIND(Comm_group) &&
	       FIND(Comm_remote_size) && FIND(Comm_remote_group) &&
	       FIND(Group_rank) && FIND(Group_size) && FIND(Group_translate_ranks) &&
	       FIND(Group_free) && FIND(Query_thread) && FIND(Type_size) && FIND(Test_cancelled);
}

// recognise_mpi sets abi and mpi, with calls that are allowed before MPI_Init.
bool recognise_mpi(char *version, size_t size)
{
	enum { MAX_VERSION = 32 << 10 }; // four times the largest MPI_MAX_LIBRARY_VERSION_STRING
	function get_version = find_function("PMPI_Get_library_version");
	char *text = allocate(MAX_VERSION);
	if (!text)
		return false;
	int text_size = 0;
	bool known = get_version && get_version(text, &text_size) == 0 &&
		     (is_standard_abi() || is_mpich(text) || is_open_mpi()) && find_queries();
	abi.ends_world_last |= after_prefix(text, "Open MPI") != NULL;
	copy_string(version, size, text);
	release(text, MAX_VERSION);
	return known;
}
