def smooth(int turns):
    cdef double x[1003]
    cdef double y[1003]
    cdef int i
    for i in range(1003):
        x[i] = y[i] = turns
    for _ in range(turns):
        step(x, y, 1003)
    return x[0]


cdef void step(double *x, double *y, int n) noexcept:
    cdef int i
    for i in range(n):  # loop
        x[i] = x[i] + y[i]  # add: 1
        y[i] = y[i] * 0.5 + 1  # scale: 2
