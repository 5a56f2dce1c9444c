import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from support import run_flopline

from flopline.capture.ceilings import add_ceilings
from flopline.hardware import measure, prices
from flopline.hardware.ceiling_cache import ceilings_of
from flopline.hardware.host import cpu_quota, describe_host
from flopline.hardware.measure import Cache, caches_of, sustained, window_rates, working_sets
from flopline.profile import store
from flopline.profile.counts import Count, Work
from flopline.profile.hardware import Ceilings, Limits
from flopline.profile.model import Profile

KIB, MIB = 2**10, 2**20


@pytest.fixture
def measurements(empty_cache, monkeypatch):
    """Replaces the kernels, whose noise a test cannot control, and lists each measurement."""
    made = []

    def instead(host, tries=5, one_core=False):
        time.sleep(0.02)
        rates = {"L1": float(os.environ.get("RATE", 1e9 + len(made)))}
        limits = Limits(1, {"f64": {"scalar": 1e9}}, rates, rates, rates)
        made.append(Ceilings(limits, limits, noise=os.environ.get("NOISE"), measuring_seconds=1))
        return made[-1]

    monkeypatch.setattr(measure, "measure_ceilings", instead)
    monkeypatch.setattr(prices, "measure_prices", lambda host: None)
    monkeypatch.delenv("FLOPLINE_CEILINGS", raising=False)
    return made


def run_with_ceilings(flops=10**9, seconds=1):
    profile = Profile(kind="run", counts=[Count(None, None, Work({"f64/scalar": flops}))])
    profile.seconds = seconds
    add_ceilings(profile)
    return profile


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def test_the_command_measures_every_width_and_level(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))  # devices have their own tests
    done = run_flopline("machine", "-o", tmp_path / "m.json", "-o", tmp_path / "m.svg", check=True)
    machine = json.loads((tmp_path / "m.json").read_text())["machine"]
    host = describe_host()
    wider = {"avx": "256", "avx512": "512", "sve": str(host.sve_bits)}
    widths = {"scalar", "128"} | {wider[name] for name in host.supported if name in wider}
    for peaks in (machine["peak_flops"], machine["peak_flops_all_cores"]):
        assert set(peaks["f32"]) == set(peaks["f64"]) == widths
        assert all(1e6 < rate < 1e15 for rate in peaks["f64"].values())
    # Some CPUs have no L3, and some VMs do not describe theirs.
    third = ["L3"] * ("L3" in caches_of(sorted(os.sched_getaffinity(0))))
    assert list(machine["bandwidth"]) == ["L1", "L2", *third, "DRAM"]
    assert "measuring" in done.stderr and "FLOP/s" in done.stdout
    assert "L1" in (tmp_path / "m.svg").read_text()
    assert list(empty_cache.glob("ceilings-v1-*.json"))
    assert machine["noisy"] == ("too noisy" in " ".join(done.stdout.split()))


def test_a_first_run_measures_only_the_cores_that_it_used(empty_cache, tmp_path, monkeypatch):
    if len(os.sched_getaffinity(0)) == 1 or describe_host().cpu_quota:
        pytest.skip("this machine does not have several whole CPUs")
    monkeypatch.delenv("FLOPLINE_CEILINGS")
    code, machines = "import numpy as np; a = np.ones((500, 500)); a @ a", []
    for threads in ("1", "2"):
        path, variables = tmp_path / "run.json", {"OPENBLAS_NUM_THREADS": threads}
        run_flopline("run", "-o", path, "-c", code, env=variables, check=True)
        machines.append(json.loads(path.read_text())["machine"])
    assert all(each["peak_flops"]["f64"]["scalar"] > 1e6 for each in machines)
    assert (machines[0]["cores"], machines[0]["bandwidth_all_cores"]) == (None, None)
    assert machines[1]["cores"] == len(os.sched_getaffinity(0))


def test_parallel_runs_measure_once(measurements):
    with ThreadPoolExecutor(4) as pool:
        profiles = list(pool.map(run_with_ceilings, [10**9] * 4))
    assert [profile.ceilings for profile in profiles] == measurements * 4


def test_the_cache_goes_by_cpu_and_allowance(measurements):
    host = describe_host()
    changes = [{}, {"cpu": "other"}, {"allowed_cpus": 999}, {"cpu_quota": 0.125}]
    for change in changes * 2:
        ceilings_of(msgspec.structs.replace(host, **change))
    assert len(measurements) == 4
    assert ceilings_of(host, refresh=True) == ceilings_of(host) == measurements[4]


@pytest.mark.parametrize("damage", [b"", b"\xff{", b'{"one_core": 1}'])
def test_a_damaged_cache_is_measured_again(measurements, empty_cache, damage):
    run_with_ceilings()
    next(empty_cache.glob("*.json")).write_bytes(damage)
    assert run_with_ceilings().ceilings == run_with_ceilings().ceilings == measurements[1]


def test_a_cache_that_cannot_be_written_costs_nothing_else(measurements, empty_cache):
    empty_cache.parent.write_text("a file, not a folder")
    assert [run_with_ceilings().ceilings] == measurements


def test_noisy_ceilings_are_kept_and_only_long_runs_improve_them(measurements, monkeypatch):
    def run(seconds, rate, noise):
        monkeypatch.setenv("RATE", str(rate))
        monkeypatch.setenv("NOISE", noise)
        ceilings = run_with_ceilings(seconds=seconds).ceilings
        return ceilings.one_core.bandwidth["L1"], ceilings.measurements, bool(ceilings.noise)

    assert run(1, 5e9, "busy") == run(1, 9e9, "") == (5e9, 1, True)
    assert run(60, 2e9, "busy") == (5e9, 2, True)
    assert run(60, 9e9, "") == (9e9, 3, True)  # nothing confirms that yet
    assert run(60, 8.8e9, "") == run(60, 1e10, "") == (9e9, 4, False)
    assert len(measurements) == 4


def test_the_script_of_a_slurm_job_measures_them(measurements, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "0")
    assert [run_with_ceilings().ceilings] == measurements


@pytest.mark.parametrize("setting", [("PMI_RANK", "0"), ("FLOPLINE_CEILINGS", "cached")])
def test_ranks_and_those_who_ask_only_read_the_cache(measurements, monkeypatch, setting):
    monkeypatch.setenv(*setting)
    profile = run_with_ceilings()
    assert not profile.ceilings and not measurements
    assert any("MPI" in note for note in profile.notes) == (setting[0] == "PMI_RANK")
    assert ceilings_of(describe_host()) == run_with_ceilings().ceilings


def test_a_run_without_work_does_not_measure(measurements):
    assert not run_with_ceilings(flops=100).ceilings and not measurements


def test_ceilings_from_a_saved_profile_of_the_same_cpu(measurements, monkeypatch, tmp_path):
    monkeypatch.setenv("FLOPLINE_CEILINGS", str(path := tmp_path / "machine.flopline"))
    saved = Profile(kind="machine", host=describe_host(), ceilings=measure.measure_ceilings(None))
    store.save(saved, path)
    assert run_with_ceilings().ceilings == saved.ceilings
    saved.host.cpu = "Z80"
    store.save(saved, path)
    assert "Z80" in run_with_ceilings().notes[0]


def test_noise_is_lost_cpu_time_or_disagreement():
    steady, unsteady = [[10, 9.9, 3]] * 3, [[10, 7, 6]] * 3
    assert measure.noise(0.98, steady) is None
    assert "50%" in measure.noise(0.5, steady)
    assert "30%" in measure.noise(0.98, unsteady)


def test_rates_add_up_only_while_threads_run_together():
    steady = [n / 1000 for n in range(101)]  # 1000 calls a second
    interrupted = steady[:30] + steady[60:]
    later = [stamp + 1 for stamp in steady]
    assert sustained(window_rates([steady, interrupted], 0.01), 0.1) == pytest.approx(2000)
    assert max(window_rates([steady, later], 0.01)) == pytest.approx(1000)
    assert window_rates([[5.0, 5.5]], 1) == [2]


def test_working_sets_fit_their_level_on_a_server_with_hyperthreads(tmp_path):
    for cpu in range(8):
        pair = f"{cpu % 4},{cpu % 4 + 4}"
        entries = [("1", "Data", "48K", pair), ("1", "Instruction", "32K", pair)]
        entries += [("2", "Unified", "2048K", pair), ("3", "Unified", "107520K", "0-7")]
        for index, values in enumerate(entries):
            names = ("level", "type", "size", "shared_cpu_list")
            folder = tmp_path / f"sys/devices/system/cpu/cpu{cpu}/cache/index{index}"
            write(folder, dict(zip(names, values, strict=True)))
    caches = caches_of(list(range(8)), tmp_path)
    assert caches == {"L1": Cache(48 * KIB, 4), "L2": Cache(2 * MIB, 4), "L3": Cache(105 * MIB, 1)}
    for threads, first, second in ((1, 48 * KIB, 2 * MIB), (8, 24 * KIB, MIB)):
        sets = working_sets(caches, 8, threads, 2**40)
        assert sets["L1"] < first < sets["L2"] < second < sets["L3"] < 105 * MIB / threads
        assert sets["DRAM"] * threads > 4 * 105 * MIB
    assert "DRAM" not in working_sets(caches, 8, 1, 200 * MIB)
    assert list(working_sets({}, 1, 1, 2**40)) == ["L1", "L2", "DRAM"]


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, None),
        (
            "5:cpuset:/\n4:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            0.5,
        ),
    ],
)
def test_the_quota_is_the_tightest_cgroups(tmp_path, groups, files, quota):
    write(tmp_path, {"proc/self/cgroup": groups})
    write(tmp_path / "sys/fs/cgroup", files)
    assert cpu_quota(tmp_path) == quota
