"""The quicker part of the corpus, and faults of other kinds. The benchmark runs all the corpus."""

from importlib.util import find_spec

import pytest
from loops import corpus
from support import ROOT, run_flopline, summary_from

QUICK = """
    faulty/numpy_view faulty/numpy_history faulty/numpy_copy_back
    faulty/numpy_late healthy/numpy_late_flush
    faulty/numpy_beside_garbage faulty/python_objects
    faulty/python_unbounded_cache faulty/python_collector_off faulty/python_open_files
    faulty/ctypes_malloc faulty/ctypes_strdup faulty/torch_evaluation faulty/jax_trajectory
    faulty/jax_item faulty/opencl_buffers faulty/opencl_upload faulty/opencl_copy_command
    healthy/numpy_needed_copies healthy/numpy_preallocated healthy/numpy_ring
    healthy/numpy_copied_probe healthy/python_lru_cache healthy/python_cache_levels_off
    healthy/python_sawtooth healthy/python_before_collection healthy/ctypes_freed
    healthy/opencl_reset faulty/python_rescan faulty/numpy_append faulty/torch_two_histories
    faulty/torch_key_value_cache faulty/numpy_reused_parts faulty/numpy_stacked_parts
""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", QUICK)
def test_each_fault_is_found_on_its_line_and_nothing_else(name, request):
    library = name.partition("/")[2].partition("_")[0]
    if library == "opencl":
        request.getfixturevalue("opencl")
    elif library in ("torch", "jax") and not find_spec(library):
        pytest.skip(f"{library} is not installed")
    program = corpus.PROGRAMS / f"{name}.py"
    mistakes, _ = corpus.compare(program, corpus.watch(program))
    assert mistakes == []


def test_the_check_notices_a_miss_a_false_alarm_and_a_wrong_size():
    program = corpus.PROGRAMS / "faulty/ctypes_strdup.py"
    [(_, line)] = corpus.expectations(program)
    leak = {"id": "leak", "file": str(program), "line": line, "message": ""}

    def mistakes(*findings):
        return corpus.compare(program, {"loops": [{}], "findings": findings})[0]

    assert mistakes(leak | {"evidence": {"bytes_per_iteration": 105_000}}) == []
    assert len(mistakes(leak | {"evidence": {"bytes_per_iteration": 115_000}})) == 1
    assert len(mistakes(leak | {"line": 1})) == 2


def test_figures_that_are_never_closed_are_held_by_pyplot():
    code = """if True:
    import matplotlib.pyplot as plt, numpy as np
    plt.switch_backend("agg")
    for step in range(32):
        fig, ax = plt.subplots()
        ax.imshow(np.zeros((150, 150)))
    """
    findings = summary_from("watch", "-c", code)["findings"]
    drawing = [each for each in findings if each["line"] in (5, 6)]
    assert 6 in [each["line"] for each in drawing]
    for each in drawing:
        assert each["evidence"]["holder"] == "matplotlib._pylab_helpers.Gcf.figs"
        assert "plt.close(fig)" in each["remedy"]


@pytest.mark.parametrize(
    ("setup", "keep", "holder"),
    [
        ("box = argparse.Namespace(_a=[])", "box._a", None),
        ("box = argparse.Namespace(a=[])", "box.a", "box.a"),
        ("box = Own()", "box._a", "box._a"),
        ("box = argparse.Namespace(_own=Own())", "box._own._a", "box._own._a"),
        ("box = argparse.Namespace(_a=[]); box.b = {'c': box._a}", "box._a", "box.b['c']"),
    ],
)
def test_a_private_attribute_is_named_only_on_the_users_own_class(setup, keep, holder):
    code = f"""if True:
    import argparse
    class Own:
        def __init__(self):
            self._a = []
    {setup}
    for step in range(300):
        {keep}.append(bytearray(100_000))
    """
    [finding] = summary_from("watch", "-c", code)["findings"]
    assert (finding["line"], finding["evidence"]["holder"]) == (8, holder)


def line_of(path, text):
    [number] = [n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line]
    return number


def test_the_example_and_its_cure(opencl):
    ill, cured = (ROOT / "examples" / f"vortex{end}.py" for end in ("", "_cured"))
    found = {each["id"]: each for each in summary_from("watch", ill, 3000)["findings"]}
    assert {name: each["line"] for name, each in found.items()} == {
        "leak": line_of(ill, "lattice.step("),
        "slowdown": line_of(ill, "unfinished = "),
        "needless-copy": line_of(ill, "lattice.copy("),
        "transfer-per-iteration": line_of(ill, "cl.enqueue_copy("),
    }
    assert "never released" in found["leak"]["message"]
    assert found["leak"]["evidence"]["events_per_iteration"] == pytest.approx(2, rel=0.05)
    transfers = found["transfer-per-iteration"]["evidence"]
    assert (transfers["count_per_iteration"], transfers["bytes_per_iteration"]) == (
        3,
        3 * 48**2 * 4,
    )
    assert found["slowdown"]["evidence"]["clock"] == "cpu"
    assert found["needless-copy"]["evidence"]["bytes_per_iteration"] == 9 * 48**2 * 4
    assert summary_from("watch", cured, 600)["findings"] == []
    outputs = [run_flopline("watch", each, 200, check=True).stdout for each in (ill, cured)]
    assert outputs[0] == outputs[1] != ""


def test_a_queue_held_back_by_a_user_event_grows_and_is_never_waited_for(opencl):
    code = """if True:
    import pyopencl as cl
    from device import *
    gate = cl.UserEvent(context)
    cl.enqueue_barrier(queue, wait_for=[gate])
    for _ in range(1000):
        churn(queue, (16,), None, old, new)
    gate.set_status(cl.command_execution_status.COMPLETE)
    queue.finish()
    """
    [finding] = summary_from("watch", "-c", code, env=opencl)["findings"]
    assert (finding["id"], finding["line"]) == ("unsynced-queue", 7)
    assert (finding["evidence"]["pending"], finding["evidence"]["pending_per_iteration"]) == (
        1000,
        1,
    )


def test_state_that_the_loop_reads_gets_no_cure_that_drops_it():
    summary = corpus.watch(corpus.PROGRAMS / "faulty/numpy_reused_parts.py")
    [kept] = [each for each in summary["findings"] if each["evidence"].get("holder") == "basis"]
    assert kept["id"] == "growing-state" and "deque" not in kept["remedy"]


def test_a_leak_in_another_thread_says_so():
    code = """if True:
    import threading, queue
    kept, jobs = [], queue.Queue()
    def work(_):
        kept.append(bytes(100_000)), jobs.task_done()
    threading.Thread(target=lambda: any(map(work, iter(jobs.get, None))), daemon=True).start()
    for step in range(300):
        jobs.put(step), jobs.join()
    """
    [leak] = summary_from("watch", "-c", code)["findings"]
    assert leak["line"] == 5 and "another thread" in leak["message"]
