import numpy as np
import pytest
from support import ROOT, needs_exact_engine, summary_from

import flopline
from flopline.capture.user_code import UserCode
from flopline.libraries.array_hooks import ArrayHooks

SOURCE = """
kernel void churn(global float *a, int steps) {
    float x = a[get_global_id(0)];
    for (int i = 0; i < steps; i++) x = x * 0.999f + 0.5f;
    a[get_global_id(0)] = x;
}
"""


@pytest.fixture
def context(cl):
    return cl.create_some_context(interactive=False)


@pytest.fixture
def cla(cl):
    import pyopencl.array

    return pyopencl.array


@pytest.fixture
def churn(cl, context):
    return cl.Program(context, SOURCE).build().churn


def test_counts_equal_arithmetic(cl, cla, context, stencil, rows):
    host = np.linspace(0, 1, 50, dtype=np.float32)
    with flopline.ops() as block:
        field = cla.to_device(cl.CommandQueue(context), host)
        result = stencil(field, cla.minimum, 7).get()
    assert rows(block).calls() == stencil.calls(7) | {"to_device": 1, "to_host": 1}
    assert rows(block).one(name="to_host")["bytes"] == 200
    assert {row["clock"] for row in rows(block)} == {"events"}
    np.testing.assert_allclose(result, stencil(host, np.minimum, 7), rtol=1e-5)


def test_device_time_goes_to_the_launching_line(cl, context, churn, rows, here):
    host = np.zeros(4096, np.float32)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, host.nbytes)
    with flopline.ops() as block:
        queue = cl.CommandQueue(context)
        cl.enqueue_copy(queue, buffer, host)
        event, line = churn(queue, host.shape, None, buffer, np.int32(5000)), here()
        queue.finish()
        cl.enqueue_copy(queue, host, buffer)
    assert type(queue) is cl.CommandQueue
    row = rows(block).one(name="churn")
    assert (row["line"], row["device"]) == (line, queue.device.name.strip())
    assert row["seconds"] == pytest.approx((event.profile.end - event.profile.start) / 1e9)
    assert rows(block).one(name="wait")["seconds"] == 0
    assert rows(block).one(name="to_device")["bytes"] == host.nbytes


def test_an_older_queue_is_timed_by_waiting(cl, context, churn, rows):
    queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)
    with flopline.ops() as block:
        churn.set_args(buffer, np.int32(1))
        cl.enqueue_nd_range_kernel(queue, churn, (16,), None)
    row = rows(block).one(name="churn")
    assert (row["clock"], row["shapes"]) == ("waited", ["range[16]", "bytes[64]"])
    assert row["seconds"] > 0


def test_work_behind_a_user_event_is_not_waited_for(cl, context, churn, rows):
    queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)
    with flopline.ops(replay="cpu") as block:
        gate = cl.UserEvent(context)
        churn(queue, (16,), None, buffer, np.int32(1), wait_for=[gate])
        gate.set_status(cl.command_execution_status.COMPLETE)
        queue.finish()
    row = rows(block).one(name="churn")
    assert row["seconds"] is None and "user event" in row["not_replayed"]


def test_an_error_shows_no_frame_of_the_hooks(cl, cla, context):
    array = cla.zeros(cl.CommandQueue(context), 4, np.float32)
    with flopline.ops(), pytest.raises(IndexError) as raised:
        array[9]
    assert [each.name for each in raised.traceback][1:] == ["__getitem__"]


def test_building_in_a_loop_is_recompiling(cl, context, here):
    with flopline.ops() as block:
        for _ in range(5):
            _, line = cl.Program(context, SOURCE).build(), here()
    [finding] = block.profile.summary()["findings"]
    assert (finding["id"], finding["line"]) == ("recompiling", line)
    assert finding["evidence"]["compilations"] == 5


def test_tiny_operations_are_slower_than_the_cpu(cl, rows):
    program = ROOT / "examples/small_kernels.py"
    summary = summary_from("ops", "--replay", "cpu", "--replay-seconds", "250", program, "400")
    found = rows(summary)
    assert found.calls(library="pyopencl") == {
        **{"add": 400, "multiply": 400, "relax": 4},
        **{"zeros": 1, "to_device": 2, "to_host": 2},
    }
    add = found.one(name="add")
    assert add["replayed_through"] == "numpy" and add["speedup"] < 1
    assert [(each["id"], each["line"]) for each in summary["findings"]] == [
        ("slower-than-cpu", add["line"])
    ]
    assert summary["replay"]["speedup_with_transfers"] < summary["replay"]["speedup"]


def test_a_kernel_is_replayed_on_copies(cl, cla, context, churn, rows):
    with flopline.ops(replay="cpu", replay_seconds=250, replay_memory=0.1) as block:
        queue = cl.CommandQueue(context)
        small, large = (cla.to_device(queue, np.zeros(n, np.float32)) for n in (64, 1 << 16))
        for array in (small, large):
            churn(queue, array.shape, None, array.data, np.int32(1))
    assert (small.get() == 0.5).all()
    replayed = rows(block).one(shapes=["range[64]", "bytes[256]"])
    assert replayed["cpu_seconds"] > 0 and replayed["not_replayed"] is None
    refused = rows(block).one(shapes=["range[65536]", "bytes[262144]"])
    assert refused["cpu_seconds"] is None and "memory budget" in refused["not_replayed"]


def test_a_replay_stops_at_its_time_budget(cl, cla, context, rows):
    array = cla.zeros(cl.CommandQueue(context), 4, np.float32)
    with flopline.ops(replay="cpu", replay_seconds=0.001) as block:
        array.copy()
    assert "time budget" in rows(block).one()["not_replayed"]


@needs_exact_engine
def test_flops_come_from_the_counted_replay(cl, cla, context, churn, rows):
    with flopline.ops(replay="cpu", replay_seconds=250) as block:
        array = cla.to_device(cl.CommandQueue(context), np.ones(1024, np.float32))
        for _ in range(3):
            array + array
            churn(array.queue, array.shape, None, array.data, np.int32(100))
    assert rows(block).one(name="add")["replay_flops"] == 3 * 1024
    assert rows(block).one(name="churn")["replay_flops"] == pytest.approx(3 * 1024 * 200, rel=0.01)


def test_gauges_follow_events_and_buffers_without_keeping_them(cl, context, churn):
    hooks = ArrayHooks(UserCode().__contains__)
    hooks.open()
    try:
        queue, gate = cl.CommandQueue(context), cl.UserEvent(context)
        buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 64)
        kept = [churn(queue, (16,), None, buffer, np.int32(1), wait_for=[gate]) for _ in range(50)]
        assert sum(hooks.libraries["pyopencl"].pending().values()) == 50
        gate.set_status(cl.command_execution_status.COMPLETE)
        cl.enqueue_copy(queue, np.empty(16, np.float32), buffer)
        queue.finish()
        assert hooks.transfers() == (1, 64)
        assert sum(hooks.live_events().values()) == len(kept)
        memory = sum(hooks.device_memory_sites().values())
        del kept, buffer
        assert hooks.live_events() == {}
        assert memory - sum(hooks.device_memory_sites().values()) == 64
        assert hooks.faults == []
    finally:
        hooks.close()
