! The inner loop walks along the rows of a column-major array.
!
! Cause: stride
! Cure: swap the loops
! Build: gfortran -O2 -g fortran_row_walk.f90 -o fortran_row_walk
program fortran_row_walk
  implicit none
  integer, parameter :: n = 2500
  real(8), allocatable :: a(:, :)
  integer :: i, j, step
  integer(8) :: start, finish, rate
  character(8) :: version

  call get_command_argument(1, version)
  allocate (a(n, n), source=1d0)

  call system_clock(start, rate)
  do step = 1, 20
    if (version == 'fixed') then
      do j = 1, n
        do i = 1, n
          a(i, j) = 0.5d0 * a(i, j) + step
        end do
      end do
    else
      do i = 1, n
        do j = 1, n
          a(i, j) = 0.5d0 * a(i, j) + step  ! hot
        end do
      end do
    end if
  end do
  call system_clock(finish)
  print *, a(7, 7)
  print '(f8.4)', real(finish - start, 8) / rate
end program
