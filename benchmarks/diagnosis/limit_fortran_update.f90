! One vectorised pass over two arrays of 64 MB. Each pass needs the end of the one before.
!
! Cause: bandwidth
! Cure: none
! Build: gfortran -O3 -march=native -g limit_fortran_update.f90 -o limit_fortran_update
program limit_fortran_update
  implicit none
  real, allocatable :: u(:), flux(:)
  integer :: step
  integer(8) :: start, finish, rate

  allocate (u(16000000), flux(16000000), source=1.0)

  call system_clock(start, rate)
  do step = 1, 79
    flux(1) = -u(size(u))
    u = u + 0.01 * flux  ! hot
  end do
  call system_clock(finish)
  print *, u(7)
  print '(f8.4)', real(finish - start, 8) / rate
end program
