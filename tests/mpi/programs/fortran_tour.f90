! Uses each kind of argument that the Fortran bindings convert, and prints what it finds. Requests, keys and
! callbacks stay alive while it says "ready" and waits for the file `go`.
module findings
  implicit none
contains
  subroutine show(label, numbers)
    character(*), intent(in) :: label
    integer, intent(in) :: numbers(:)
    print '(a, *(1x, i0))', label, numbers
  end subroutine

  subroutine await_go(speaks)
    logical, intent(in) :: speaks
    logical :: told
    interface
      subroutine usleep(microseconds) bind(c)
        integer, value :: microseconds
      end subroutine
    end interface
    if (speaks) write (0, '(a)') 'ready'
    flush (0)
    do
      inquire (file='go', exist=told)
      if (told) exit
      call usleep(5000)
    end do
  end subroutine
end module

subroutine join_digits(in, inout, count, type)
  use mpi
  integer :: count, type, in(count), inout(count)
  inout = merge(in * 10 + inout, -1, type == MPI_INTEGER)
end subroutine

subroutine add_state(comm, key, state, in, out, flag, e)
  use mpi
  integer :: comm, key, e
  integer(MPI_ADDRESS_KIND) :: state, in, out
  logical :: flag
  out = in + state
  flag = comm == MPI_COMM_WORLD .and. key /= MPI_KEYVAL_INVALID
  e = MPI_SUCCESS
end subroutine

subroutine show_error(comm, code)
  use mpi
  use findings
  integer :: comm, code
  call show('handler', [comm - MPI_COMM_SELF, code])
end subroutine

subroutine with_mpif_h(rank)
  use findings
  implicit none
  include 'mpif.h'
  integer :: rank, e, type, extent, values(2), ring, sources, destinations
  logical :: weighted
  call MPI_Type_hvector(2, 1, 12, MPI_INTEGER, type, e)
  call MPI_Type_extent(type, extent, e)
  call MPI_Type_free(type, e)
  values = rank + [1, 5]
  call MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_INTEGER, MPI_PROD, MPI_COMM_WORLD, e)
  call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [1 - rank], MPI_UNWEIGHTED, 1, [1 - rank], &
                                      MPI_UNWEIGHTED, MPI_INFO_NULL, .false., ring, e)
  call MPI_Dist_graph_neighbors_count(ring, sources, destinations, weighted, e)
  if (rank == 0) call show('mpif.h', [extent, type, values, sources, merge(1, 0, weighted)])
end subroutine

! A bound that is set counts in the types that are made of it, and the other bound does not.
subroutine show_bounds()
  use findings
  implicit none
  include 'mpif.h'
  integer :: e, turn, inner, outer, bounds(4), markers(2)
  markers = [MPI_LB, MPI_UB]
  do turn = 1, 2
    call MPI_Type_struct(2, [1, 1], [0, turn * 24 - 32], [MPI_INTEGER, markers(turn)], inner, e)
    call MPI_Type_struct(3, [1, 2, 1], [-40, 0, 80], [MPI_INTEGER, inner, MPI_INTEGER], outer, e)
    call MPI_Type_lb(inner, bounds(1), e)
    call MPI_Type_ub(inner, bounds(2), e)
    call MPI_Type_lb(outer, bounds(3), e)
    call MPI_Type_ub(outer, bounds(4), e)
    call show('bounds', bounds)
  end do
end subroutine

! C sees an attribute that Fortran has set as a pointer to it.
subroutine show_as_in_c(comm, key)
  use iso_c_binding
  implicit none
  interface
    type(c_ptr) function f2c(comm) bind(c, name='MPI_Comm_f2c')
      import
      integer(c_int), value :: comm
    end function
    integer(c_int) function get_attr(comm, key, value, flag) bind(c, name='MPI_Comm_get_attr')
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: key
      type(c_ptr) :: value
      integer(c_int) :: flag
    end function
  end interface
  integer :: comm, key, flag, e
  type(c_ptr) :: address
  integer(c_intptr_t), pointer :: value
  e = get_attr(f2c(comm), key, address, flag)
  call c_f_pointer(address, value)
  print *, e, flag, value
end subroutine

subroutine with_mpi_f08(rank)
  use mpi_f08
  use findings
  implicit none
  integer :: rank, values(2), count, length
  type(MPI_Status) :: status
  type(MPI_Comm) :: comm
  character(MPI_MAX_OBJECT_NAME) :: name
  call MPI_Comm_dup(MPI_COMM_WORLD, comm)
  call MPI_Comm_set_name(comm, 'a twin   ')
  call MPI_Comm_get_name(comm, name, length)
  values = rank + [1, 5]
  call MPI_Sendrecv_replace(values, 2, MPI_INTEGER, 1 - rank, 7, 1 - rank, MPI_ANY_TAG, comm, status)
  call MPI_Get_count(status, MPI_INTEGER, count)
  call MPI_Allreduce(MPI_IN_PLACE, values(1), 1, MPI_INTEGER, MPI_SUM, comm)
  call MPI_Comm_free(comm)
  if (rank == 0) call show(name(:10), [length, values, status%MPI_SOURCE, status%MPI_TAG, count, comm%MPI_VAL])
end subroutine

! A wrong number would most likely show as another size.
subroutine size_the_datatypes()
  use mpi
  implicit none
  integer :: type, size, e
  do type = MPI_CHARACTER, MPI_COUNT
    if (any(type == [MPI_INTEGER16, MPI_REAL2, MPI_COMPLEX32])) cycle  ! Open MPI may lack these.
    call MPI_Type_size(type, size, e)
    print '(a, 2(1x, i0))', 'datatype', type, size
  end do
end subroutine

program tour
  use mpi
  use findings
  implicit none
  external :: join_digits, add_state, show_error
  integer :: e, rank, op, key, twin, info, handler, type, index, found, joined, turn, largest, ones(2)
  integer :: requests(2), indices(2), statuses(MPI_STATUS_SIZE, 2), mine(2), theirs(2)
  integer, volatile :: late
  integer(MPI_ADDRESS_KIND) :: value, address(1)
  logical :: flag
  character(8) :: text

  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
  call MPI_Op_create(join_digits, .false., op, e)
  call MPI_Comm_create_keyval(add_state, MPI_COMM_NULL_DELETE_FN, key, 2_MPI_ADDRESS_KIND**40, e)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 5_MPI_ADDRESS_KIND, e)
  call MPI_Comm_create_errhandler(show_error, handler, e)
  call MPI_Get_address(late, address(1), e)
  call MPI_Type_create_struct(1, [1], address, [MPI_INTEGER], type, e)
  call MPI_Type_commit(type, e)
  requests(1) = MPI_REQUEST_NULL
  call MPI_Irecv(MPI_BOTTOM, 1, type, 1 - rank, 3, MPI_COMM_WORLD, requests(2), e)
  call MPI_Barrier(MPI_COMM_WORLD, e)
  call await_go(rank == 0)

  call MPI_Send(rank + 40, 1, MPI_INTEGER, 1 - rank, 3, MPI_COMM_WORLD, e)
  call MPI_Waitsome(2, requests, found, indices, statuses, e)
  if (rank == 0) call show('some', [found, indices(1), statuses(MPI_TAG, 1), requests, late])
  call MPI_Waitany(2, requests, index, MPI_STATUS_IGNORE, e)
  if (rank == 0) call show('none', [index, MPI_STATUS_IGNORE(MPI_TAG)])
  ! Numbers are used again.
  largest = 0
  do turn = 1, 100
    call MPI_Ibarrier(MPI_COMM_SELF, requests(2), e)
    largest = max(largest, requests(2))
    call MPI_Waitany(2, requests, index, MPI_STATUS_IGNORE, e)
  end do
  if (rank == 0) call show('any', [index, largest / 50])

  call MPI_Allreduce(rank + 1, joined, 1, MPI_INTEGER, op, MPI_COMM_WORLD, e)
  mine = rank * 10 + [1, 2]
  ones = 1
  call MPI_Alltoallw(mine, ones, [0, 4], ones * MPI_INTEGER, theirs, ones, [4, 0], ones * MPI_INTEGER4, &
                     MPI_COMM_WORLD, e)
  call MPI_Comm_dup(MPI_COMM_WORLD, twin, e)
  call MPI_Comm_get_attr(twin, key, value, flag, e)
  if (rank == 0) print *, joined, theirs, value, flag
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_IO, value, flag, e)
  if (rank == 0) print *, value, flag

  call MPI_Info_create(info, e)
  call MPI_Info_set(info, '  key ', ' hint  ', e)
  text = 'stays so'
  call MPI_Info_get(info, 'other', len(text), text, flag, e)
  if (rank == 0) print *, text, flag
  call MPI_Info_get(info, 'key', len(text), text, flag, e)
  if (rank == 0) print *, text, flag

  call with_mpif_h(rank)
  call with_mpi_f08(rank)
  if (rank == 0) then
    call size_the_datatypes()
    call show_bounds()
    call show_as_in_c(twin, key)
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, e)
    call MPI_Send(rank, 1, MPI_INTEGER, 9, 0, MPI_COMM_SELF, e)
    call show('code', [e])
  end if
  call MPI_Finalize(e)
  if (rank == 0) print '(a)', 'done'
end program
