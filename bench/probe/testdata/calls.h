/* The calls that are timed: X(name, parameters, arguments). */
#include <mpi.h>

#define CALLS(X) \
	X(Bcast, (void *b, int n, MPI_Datatype t, int root, MPI_Comm c), (b, n, t, root, c)) \
	X(Allreduce, (const void *s, void *r, int n, MPI_Datatype t, MPI_Op o, MPI_Comm c), (s, r, n, t, o, c)) \
	X(Send, (const void *b, int n, MPI_Datatype t, int to, int tag, MPI_Comm c), (b, n, t, to, tag, c)) \
	X(Isend, (const void *b, int n, MPI_Datatype t, int to, int tag, MPI_Comm c, MPI_Request *r), (b, n, t, to, tag, c, r)) \
	X(Irecv, (void *b, int n, MPI_Datatype t, int from, int tag, MPI_Comm c, MPI_Request *r), (b, n, t, from, tag, c, r)) \
	X(Wait, (MPI_Request *r, MPI_Status *s), (r, s)) \
	X(Waitall, (int n, MPI_Request *r, MPI_Status *s), (n, r, s)) \
	X(Test, (MPI_Request *r, int *flag, MPI_Status *s), (r, flag, s)) \
	X(Testany, (int n, MPI_Request *r, int *which, int *flag, MPI_Status *s), (n, r, which, flag, s)) \
	X(Iprobe, (int from, int tag, MPI_Comm c, int *flag, MPI_Status *s), (from, tag, c, flag, s))

/* bare_X leads straight to the library, as dlsym does not find the probe. */
#define DECLARE(name, parameters, arguments) \
	extern int (*bare_##name) parameters; \
	int timed_##name parameters;
CALLS(DECLARE)
