import pytest

from flopline.analysis import Analysis
from flopline.api.results import Result
from flopline.capture.ceilings import measure_devices
from flopline.profile.builder import Builder
from flopline.profile.code import Frame
from flopline.profile.model import Profile
from flopline.profile.operations import Device, Devices, Operation, Operations, Replay

PEAKS = {"f64": 1e11, "f32": 1e13, "tf32": 8e13, "bf16": 16e13}
GPU = Device("cuda:0", "GPU", "cupy", PEAKS, 1e12, 1e10, 1e10, 5e-6)


def profile_of(*rows, clock="events"):
    """Each row is (line, name, dtype, bytes, device, host, CPU seconds, FLOPs) for 100 calls."""
    profile = Profile(kind="ops", seconds=10.0, devices=Devices([GPU]))
    builder, operations = Builder(profile), []
    for line, name, dtype, size, seconds, host, cpu, flops in rows:
        stack = builder.stack(None, Frame("/a.py", line, "f", 1, True))
        replay = Replay("numpy", cpu, flops) if cpu else None
        measures = (100, size, seconds, host, clock)
        operations.append(
            Operation(name, "cupy", "cuda:0", stack, [f"{dtype}[9]"], *measures, replay=replay)
        )
    profile.operations = Operations(operations, replayed=True)
    return profile


def summary(*rows, clock="events"):
    return Analysis(profile_of(*rows, clock=clock)).summary


def test_the_report_charges_a_line_for_its_launches():
    large = (1, "matmul", "float32", 300, 1.0, 0.1, 1.9, None)
    tiny = (2, "add", "float32", 100, 0.01, 3.0, 0.1, None)
    report = " ".join(repr(Result(profile_of(large, tiny))).split())
    assert "took 1.01 s, launching them 3.10 s" in report
    assert "a.py:2 100 10.0 ms 3.00 s 75% 100 B add a.py:1 100 1.00 s 100 ms 25%" in report
    assert report.startswith("Speedup over the CPU The device is 2.00× slower than the CPU.")
    assert "took 3.00 s to launch and run on cuda:0: 30.0× slower" in report


def test_speedups_with_and_without_transfers():
    found = summary(
        (1, "matmul", "float32", 300, 1.0, 0.1, 20.0, None),
        (1, "add", "float32", 100, 0.5, 2.0, 4.0, None),
        (1, "to_host", "float32", 100, 4.0, 0.1, None, None),
        (2, "to_device", "float32", 100, 1.0, 0.1, None, None),
    )
    _, matmul, _, add = found["operations"]
    keys = ("kernel_speedup", "speedup", "speedup_with_transfers")
    assert [matmul[key] for key in keys] == [20, 20, 20 / (1 + 3)]
    assert [add[key] for key in keys] == [8, 2, 4 / (2 + 1)]
    assert [found["operation_lines"][0][key] for key in keys] == [24 / 1.5, 24 / 3, 24 / 7]
    assert [found["replay"][key] for key in keys] == [24 / 1.5, 24 / 3, 24 / 8]
    assert found["findings"] == []


@pytest.mark.parametrize(
    ("dtype", "size", "seconds", "host", "flops", "bound", "fraction"),
    [
        ("float32", 10**11, 2.0, 0.001, 10**13, "compute", 0.5),
        ("float32", 10**11, 0.4, 0.001, 10**11, "bandwidth", 0.25),
        ("float64", 10**11, 4.0, 0.001, 10**11, "compute", 0.25),
        ("float32", 10**11, 0.25, 0.001, 10**13, "compute", 0.5),  # past f32's peak, so TF32
        ("bfloat16", 10**10, 0.125, 0.001, 10**13, "compute", 0.5),
        ("float16", 10**10, 0.125, 0.001, 10**13, None, None),  # no peak was measured
        ("float32", 1000, 0.0002, 0.001, None, "launch", None),
        ("float32", 1000, 0.001, 0.0005, 100, "launch", None),
        ("float32", 10**11, 2.0, 0.001, None, None, None),
    ],
)
def test_bounds(dtype, size, seconds, host, flops, bound, fraction):
    [row] = summary((1, "op", dtype, size, seconds, host, 9.0, flops))["operations"]
    assert (row["bound"], row["ceiling_fraction"]) == (bound, pytest.approx(fraction))


def test_a_formula_outranks_the_replay_and_a_slow_first_launch_decides_nothing():
    profile = profile_of((1, "matmul", "float32", 10**10, 0.5, 2.0, 9.0, 7))
    [row] = profile.operations.rows
    row.formula_flops, row.precision, row.quickest_launch = 10**13, "tf32", 1e-5
    [found] = Analysis(profile).summary["operations"]
    assert (found["formula_flops"], found["replay_flops"]) == (10**13, 7)
    assert (found["bound"], found["ceiling_fraction"]) == ("compute", 0.25)


def test_a_waited_time_that_is_mostly_launch_is_launch_bound():
    rows = [(1, "op", "float32", 10**10, 1.0, host, 9.0, 100) for host in (0.9, 0.1)]
    bounds = [summary(row, clock="waited")["operations"][0]["bound"] for row in rows]
    assert bounds == ["launch", "bandwidth"]


def test_a_slow_line_that_does_not_matter_is_no_finding():
    big = (1, "matmul", "float32", 100, 5.0, 0.1, 50.0, None)
    assert summary(big, (2, "add", "float32", 100, 0.01, 0.01, 0.0001, None))["findings"] == []
    [finding] = summary(big, (2, "add", "float32", 100, 0.01, 1.0, 0.0001, None))["findings"]
    assert (finding["id"], finding["line"]) == ("slower-than-cpu", 2)


def test_transfers_that_undo_the_gain_are_named():
    found = summary(
        (1, "add", "float32", 100, 0.1, 0.01, 1.0, None),
        (2, "to_host", "float32", 100, 3.0, 0.01, None, None),
    )
    [finding] = found["findings"]
    assert (finding["id"], finding["line"]) == ("slower-than-cpu", 2)
    assert finding["evidence"]["seconds"] == pytest.approx(3.1)


def test_an_opencl_device_is_measured_once(cl, empty_cache):
    devices = measure_devices(fresh=True, libraries=["pyopencl"])
    device = devices.measured[0]
    assert (
        devices.notes == [] and device.name == cl.get_platforms()[0].get_devices()[0].name.strip()
    )
    rates = (device.peak_flops["f32"], device.bandwidth, device.to_device, device.to_host)
    assert all(1e6 < rate < 1e15 for rate in rates)
    assert measure_devices(libraries=["pyopencl"]) == devices
