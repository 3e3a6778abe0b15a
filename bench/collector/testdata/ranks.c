/* Simulated ranks, since 128 real ones would take the cores from the collector. They
   call a stand-in with MPICH's ABI that sends nothing (this file, with LIBRARY defined):
   twice a second while there is no file "still". Then they wait for a file "stop". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORLD = 0x44000000 };

int MPI_Init(int *argc, char ***argv);
int MPI_Barrier(int comm);
int MPI_Finalize(void);

#ifdef LIBRARY
#define UNUSED(name) int name(void) { abort(); }
UNUSED(MPIR_Dup_fn) UNUSED(PMPI_Comm_test_inter) UNUSED(PMPI_Comm_group) UNUSED(PMPI_Comm_remote_group)
UNUSED(PMPI_Group_rank) UNUSED(PMPI_Group_size) UNUSED(PMPI_Group_translate_ranks) UNUSED(PMPI_Group_free)
UNUSED(PMPI_Comm_remote_size) UNUSED(PMPI_Test_cancelled) UNUSED(PMPI_Type_size)

int PMPI_Get_library_version(char *text, int *size) { *size = strlen(strcpy(text, "MPICH stand-in")); return 0; }
int PMPI_Query_thread(int *level) { return *level = 0; }
int PMPI_Comm_rank(int comm, int *rank) { *rank = comm == WORLD ? atoi(getenv("PMI_RANK")) : 0; return 0; }
int PMPI_Comm_size(int comm, int *size) { *size = comm == WORLD ? atoi(getenv("PMI_SIZE")) : 1; return 0; }
int MPI_Init(int *argc, char ***argv) { return 0; }
int MPI_Barrier(int comm) { return 0; }
int MPI_Finalize(void) { return 0; }
#else
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    puts("ready");
    fflush(stdout);
    for (; access("still", F_OK) != 0; usleep(500000)) MPI_Barrier(WORLD);
    while (access("stop", F_OK) != 0) sleep(1);
    return MPI_Finalize();
}
#endif
