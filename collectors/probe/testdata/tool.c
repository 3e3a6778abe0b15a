/* Another profiling tool, to be preloaded beside the probe. */
#include <stdio.h>

int PMPI_Finalize(void);

int MPI_Finalize(void)
{
	fputs("tool\n", stderr);
	return PMPI_Finalize();
}
