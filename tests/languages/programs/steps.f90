! An OpenMP team, and sequential and direct-access units.
program steps
  use iso_c_binding, only: c_int
  use iso_fortran_env, only: int64
  implicit none
  interface
    integer(c_int) function usleep(microseconds) bind(c)
      import :: c_int
      integer(c_int), value :: microseconds
    end function
  end interface
  character(4096) :: stop_file, text
  integer :: last, pause_ms, step, part, i, journal, table, unit
  integer(int64) :: state, total, own
  logical :: stopped

  call get_command_argument(1, stop_file)
  call get_command_argument(2, text)
  read (text, *) last
  call get_command_argument(3, text)
  read (text, *) pause_ms
  open (newunit=journal, file='log', position='append')
  open (newunit=table, file='table', access='direct', recl=4)
  call put_state(1_int64)
  do step = 1, last
    inquire (file=stop_file, exist=stopped)
    if (stopped) exit
    state = number_in('state')
    total = 0
    !$omp parallel do private(own, i) reduction(+:total) schedule(dynamic)
    do part = 1, 12
      own = state + part
      do i = 1, 15000
        own = mod(own*31 + i, 1000003_int64)
      end do
      total = total + own
    end do
    state = mod(total, 1000003_int64)
    if (mod(step, 25) == 0) then
      write (text, '(a, i0, a)') 'expr ', state, ' + 1 >answer'
      call execute_command_line(trim(text))
      state = number_in('answer')
    end if
    call put_state(state)
    write (table, rec=mod(state, 64_int64) + 1) step
    write (journal, *) step, state
    flush (journal)
    print *, step, state
    i = usleep(pause_ms*1000)
  end do

contains
  integer(int64) function number_in(name)
    character(*), intent(in) :: name
    open (newunit=unit, file=name, status='old', action='read')
    read (unit, *) number_in
    close (unit)
  end function

  subroutine put_state(value)
    integer(int64), intent(in) :: value
    open (newunit=unit, file='state.new', status='replace')
    write (unit, *) value
    close (unit)
    call rename('state.new', 'state')
  end subroutine
end program
