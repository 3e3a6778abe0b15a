! Waits for a message that never comes, through the binding chosen with -D.
program bindings
#if defined(F08)
  use mpi_f08
  type(MPI_Request) :: request(1)
#elif defined(MODULE)
  use mpi
  integer :: request(1)
#else
  include 'mpif.h'
  integer :: request(1)
#endif
  integer :: error, inbox(3)
  call MPI_Init(error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Irecv(inbox, 3, MPI_INTEGER, 0, 7, MPI_COMM_WORLD, request(1), error)
  call MPI_Waitall(1, request, MPI_STATUSES_IGNORE, error) ! the call site
  call MPI_Finalize(error)
end program bindings
