! A real exponent calls pow for a fourth power.
!
! Cause: math-function
! Cure: use an integer exponent, which rounds differently
! Build: gfortran -O2 -g fortran_real_power.f90 -o fortran_real_power
program fortran_real_power
  implicit none
  real(8) :: temperature(2000), flux(2000)
  integer :: step
  integer(8) :: start, finish, rate
  character(8) :: version

  call get_command_argument(1, version)
  call random_init(.true., .true.)
  call random_number(temperature)
  flux = 0

  call system_clock(start, rate)
  do step = 1, 19000
    temperature = temperature + 1d-6
    if (version == 'fixed') then
      flux = flux + temperature**4
    else
      flux = flux + temperature**4d0  ! hot
    end if
  end do
  call system_clock(finish)
  print *, sum(flux)
  print '(f8.4)', real(finish - start, 8) / rate
end program
