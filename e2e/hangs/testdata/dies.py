from mpi4py import MPI

MPI.COMM_WORLD.Barrier()
if MPI.COMM_WORLD.rank == 1:
    raise KeyError("private")
MPI.COMM_WORLD.Barrier()
