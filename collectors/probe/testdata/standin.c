/* A stand-in for an MPI of one rank with MPICH's ABI, for what no installed MPI can
   show: another processor, and a library of unknown make. With PROGRAM defined, it
   is a program that uses it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORLD = 0x44000000, INT = 0x4c000405 };

int MPI_Init(int *argc, char ***argv);
int MPI_Sendrecv(void *out, int count, int type, int dest, int tag, void *in, int count2, int type2, int source,
		 int tag2, int comm, void *status);
void mpi_sendrecv_(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j);

#ifdef PROGRAM
int main(void)
{
	MPI_Init(NULL, NULL);
	mpi_sendrecv_(1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
	return 3;
}
#else
int PMPI_Get_library_version(char *text, int *size)
{
	*size = strlen(strcpy(text, getenv("STANDIN_VERSION")));
	return 0;
}

#define UNUSED(name) int name(void) { abort(); }
UNUSED(MPIR_Dup_fn) UNUSED(PMPI_Comm_test_inter) UNUSED(PMPI_Comm_group) UNUSED(PMPI_Comm_remote_group)
UNUSED(PMPI_Group_rank) UNUSED(PMPI_Group_size) UNUSED(PMPI_Group_translate_ranks) UNUSED(PMPI_Group_free)
UNUSED(PMPI_Comm_remote_size) UNUSED(PMPI_Test_cancelled)

int MPI_Init(int *argc, char ***argv) { return 0; }
int PMPI_Query_thread(int *level) { return *level = 0; }
int PMPI_Comm_rank(int comm, int *rank) { return *rank = 0; }
int PMPI_Comm_size(int comm, int *size) { *size = 1; return 0; }
int PMPI_Type_size(int type, int *size) { *size = 4; return 0; }

int MPI_Sendrecv(void *out, int count, int type, int dest, int tag, void *in, int count2, int type2, int source,
		 int tag2, int comm, void *status)
{
	printf("%d %d %d %d %x\n", count, tag, count2, tag2, comm);
	fflush(stdout);
	char byte;
	return read(0, &byte, 1) < 0;
}

void mpi_sendrecv_(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j)
{
	MPI_Sendrecv(NULL, a + b, INT, 0, c + d, NULL, e + f, INT, 0, g + h + i + j, WORLD, (void *)1);
}
#endif
