! Appends, rewinds, backspaces, updates records in place and deletes files, through gfortran's runtime.
program units
  implicit none
  integer :: step, total, i
  real(8) :: work
  open(11, file='table.bin', access='direct', recl=4, status='new')
  do i = 1, 10
    write(11, rec=i) 0
  end do
  open(12, file='state.txt')
  open(14, file='trace.bin', form='unformatted')
  work = 0
  do step = 1, 200
    open(10, file='energy.dat', position='append')
    write(10, '(i0)') step
    close(10)
    read(11, rec=mod(step, 10) + 1) total
    write(11, rec=mod(step, 10) + 1) total + step
    flush(11)
    rewind(12)
    write(12, *) 'step', step, repeat('.', mod(step, 7))
    flush(12)
    write(14) step
    if (mod(step, 5) == 0) backspace(14)
    if (mod(step, 20) == 1) open(13, file='spill.tmp', status='new')
    write(13, *) step
    if (mod(step, 20) == 0) close(13, status='delete')
    do i = 1, 100000
      work = work + sin(real(i + step, 8))
    end do
  end do
  print *, work
end program
