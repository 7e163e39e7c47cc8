! Windows from both of Fortran's modules. It says "ready" within an epoch of each, and waits for the file `go`.
module with_f08
  use mpi_f08
  use, intrinsic :: iso_c_binding
  type(MPI_Win) :: shared
  integer, pointer :: cells(:)
contains
  subroutine open_shared(rank)
    integer :: rank, unit
    integer(MPI_ADDRESS_KIND) :: bytes
    type(c_ptr) :: base
    call MPI_Win_allocate_shared(4_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, shared)
    call MPI_Win_shared_query(shared, 0, bytes, unit, base)
    call c_f_pointer(base, cells, [2])
    call MPI_Win_fence(0, shared)
    cells(rank + 1) = 10 + rank
  end subroutine

  subroutine close_shared(rank)
    integer :: rank
    cells(2 - rank) = cells(2 - rank) + 100
    call MPI_Win_fence(0, shared)
    if (any(cells /= [110, 111])) error stop 'the shared window is wrong'
    call MPI_Win_free(shared)
    if (shared /= MPI_WIN_NULL) error stop 'the handle is not null'
  end subroutine
end module

program windows
  use mpi
  use with_f08, only: open_shared, close_shared
  use, intrinsic :: iso_c_binding
  implicit none
  integer :: rank, win, key, code, length
  integer, pointer :: total
  integer(MPI_ADDRESS_KIND) :: value
  integer(MPI_ADDRESS_KIND), parameter :: zero = 0, four = 4
  character(MPI_MAX_OBJECT_NAME) :: name
  logical :: found
  type(c_ptr) :: base
  interface
    subroutine pause_a_little(microseconds) bind(c, name='usleep')
      integer(4), value :: microseconds
    end subroutine
  end interface

  call MPI_Init(code)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
  call MPI_Win_allocate(four, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, code)
  call c_f_pointer(base, total)
  total = 5
  call MPI_Win_set_name(win, 'totals', code)
  call MPI_Win_create_keyval(MPI_WIN_DUP_FN, MPI_WIN_NULL_DELETE_FN, key, zero, code)
  call MPI_Win_set_attr(win, key, four + 3, code)
  call MPI_Win_fence(0, win, code)
  call MPI_Accumulate(rank, 1, MPI_INTEGER, 0, zero, 1, MPI_INTEGER, MPI_SUM, win, code)
  call open_shared(rank)
  call MPI_Barrier(MPI_COMM_WORLD, code)

  if (rank == 0) write (0, '(a)') 'ready'
  flush (0)
  found = .false.
  do while (.not. found)
    call pause_a_little(5000)
    inquire (file='go', exist=found)
  end do

  call MPI_Win_fence(0, win, code)
  if (total /= 6 - rank) error stop 'the sum is wrong'
  call MPI_Win_get_attr(win, key, value, found, code)
  if (.not. found .or. value /= 7) error stop 'the attribute is wrong'
  call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, code)
  if (value /= 4) error stop 'the size is wrong'
  call MPI_Win_get_name(win, name, length, code)
  if (name /= 'totals') error stop 'the name is wrong'
  call MPI_Win_free(win, code)
  call close_shared(rank)
  call MPI_Finalize(code)
  if (rank == 0) print '(a)', 'done'
end program
