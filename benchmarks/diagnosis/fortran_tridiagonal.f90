! Each step of a forward sweep waits for the one before.
!
! Cause: dependency
! Cure: sweep all the systems together
! Build: gfortran -O2 -fno-tree-vectorize -g fortran_tridiagonal.f90 -o fortran_tridiagonal
program fortran_tridiagonal
  implicit none
  integer, parameter :: n = 2000, systems = 8
  real(8) :: lower(n), b(systems, n), x(systems, n)
  integer :: i, k, step
  integer(8) :: start, finish, rate
  character(8) :: version

  call get_command_argument(1, version)
  call random_init(.true., .true.)
  call random_number(lower)
  call random_number(b)
  x = b

  call system_clock(start, rate)
  do step = 1, 7700
    x(:, 1) = x(:, n)
    if (version == 'fixed') then
      do i = 2, n
        x(:, i) = b(:, i) - lower(i) * x(:, i - 1)
      end do
    else
      do k = 1, systems
        do i = 2, n
          x(k, i) = b(k, i) - lower(i) * x(k, i - 1)  ! hot
        end do
      end do
    end if
  end do
  call system_clock(finish)
  print *, sum(x)
  print '(f8.4)', real(finish - start, 8) / rate
end program
