program kernels
  implicit none
  integer, parameter :: n = 1003
  real(8) :: x(n), y(n), z(n)
  integer :: turn
  x = 0; y = 1; z = command_argument_count() + 1
  do turn = 1, 50
    call update(n, x, y, z)
  end do
  print *, x(n), y(n)
end program

subroutine update(n, x, y, z)
  implicit none
  integer :: n, i
  real(8) :: x(n), y(n), z(n)
  do i = 1, n ! update
    x(i) = x(i) + z(i) ! add: 1
    y(i) = z(i) * z(i) / y(i) ! divide: 2
  end do
end subroutine
