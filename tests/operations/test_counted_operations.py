"""`flopline ops --flops`."""

import pytest
from support import needs_exact_engine, run_flopline, summary_from

pytestmark = needs_exact_engine

NUMPY = """\
import os, sys
import numpy as np
a, b = np.ones(4096), np.ones(1024)
for x in (a, b, a):
    x * x + x
np.subtract(a, a, out=a)
a.copy()
if not os.fork():
    b / b
    os._exit(0)
os.wait()
for _ in range(2 if os.path.exists(sys.argv[1]) else 3):
    np.sqrt(b)
open(sys.argv[1], "w")
"""


def test_each_operation_and_shape_has_its_own_count(rows, tmp_path):
    found = rows(summary_from("ops", "--flops", "-c", NUMPY, tmp_path / "ran"))
    for name in ("multiply", "add"):
        assert sorted(row["flops"] for row in found.where(name=name)) == [1024, 2 * 4096]
    subtract = found.one(name="subtract")
    assert subtract["flops"] == 4096
    assert subtract["flops_per_second"] == pytest.approx(4096 / subtract["seconds"])
    assert found.one(name="copy")["flops"] == 0
    assert found.one(name="divide")["flops"] == 1024
    assert found.one(name="sqrt")["flops"] is None  # the second run called it less often


def test_operations_that_are_hooked_in_python(rows):
    code = (
        "import numpy as np, scipy.sparse as s; x = np.ones(900); m = s.eye_array(900).tocsr()\n"
        "try: m @ x[1:]\n"
        "except ValueError: [float(i) * 0.5 for i in range(9999)]\n"
        "for _ in range(3): m @ x\n"
    )
    product = rows(summary_from("ops", "--flops", "-c", code)).one(name="matmul")
    assert product["flops"] == pytest.approx(3 * 2 * 900, abs=30)


def test_a_second_run_that_fails_gives_no_counts(tmp_path):
    code = "import os, sys, numpy as np; np.ones(9) * 2; os.mkdir(sys.argv[1])"
    done = run_flopline("ops", "--flops", "-c", code, tmp_path / "made", check=True)
    assert "No FLOPs are given" in done.stderr and "FLOP/s" not in done.stderr


def test_a_pool_of_threads_works_for_the_call_that_queued_the_work(rows):
    pytest.importorskip("jax")
    code = (
        "import jax, numpy as np; a = jax.device_put(np.ones((256, 256), 'float32'))\n"
        "square = jax.jit(lambda a: a @ a)\n"
        "for _ in range(3): square(a)\n"
    )
    found = rows(summary_from("ops", "--flops", "-c", code, env={"JAX_PLATFORMS": "cpu"}))
    assert found.one(line=3)["flops"] == pytest.approx(3 * 2 * 256**3, rel=0.05)
