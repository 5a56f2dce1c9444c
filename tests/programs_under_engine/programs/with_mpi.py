import sys

from mpi4py import MPI  # counted: start
from spinning import spin

world = MPI.COMM_WORLD
_, flops = spin(200_000 * (world.rank + 1))
total = world.allreduce(flops)
if "abort" in sys.argv:
    world.Abort(7) if world.rank else world.Barrier()
if world.rank == 0:
    print(world.size, total)
