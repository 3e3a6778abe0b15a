! Rank 1 writes through a null pointer.
program dies
  use mpi
  integer :: rank, error
  integer, pointer, volatile :: cell => null()
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  if (rank == 1) cell = rank
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
