! Four array statements each stream the same 96 MB.
!
! Cause: bandwidth
! Cure: fuse the four passes into one
! Build: gfortran -O3 -march=native -g fortran_split_passes.f90 -o fortran_split_passes
program fortran_split_passes
  implicit none
  real, allocatable :: u(:)
  real :: decay
  integer :: step
  integer(8) :: start, finish, rate
  character(8) :: version

  call get_command_argument(1, version)
  allocate (u(24000000), source=1.0)

  call system_clock(start, rate)
  do step = 1, 18
    decay = 1.0 / step
    if (version == 'fixed') then
      u = max(min(u * decay + 0.25, 2.0), 0.1)
    else
      u = u * decay  ! hot
      u = u + 0.25  ! hot
      u = min(u, 2.0)  ! hot
      u = max(u, 0.1)  ! hot
    end if
  end do
  call system_clock(finish)
  print *, u(7)
  print '(f8.4)', real(finish - start, 8) / rate
end program
