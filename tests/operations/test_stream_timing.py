"""CUDA's timing by pairs of events, on a real asynchronous queue with markers for events."""

import time

import numpy as np

from flopline.libraries.adapters.cuda import StreamHooks
from flopline.libraries.hooks import Call, Reporter

SOURCE = """kernel void spin(global float *a) {
    for (int i = 0; i < 100000; i++) a[0] = a[0] * 0.5f + 1;
}"""


def test_an_interval_holds_its_own_work_and_no_earlier_work(cl):
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    spin = cl.Program(context, SOURCE).build().spin
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffer = cl.Buffer(context, flags, hostbuf=np.zeros(1, np.float32))

    class Markers(StreamHooks):
        def record_event(self, device):
            return cl.enqueue_marker(queue)

        def event_is_done(self, event):
            return event.command_execution_status == cl.command_execution_status.COMPLETE

        def wait_for_event(self, event):
            event.wait()

        def milliseconds_between(self, first, second):
            return (second.profile.end - first.profile.end) / 1e6

        def is_capturing(self):
            return False

    library, gate = Markers(cl, Reporter()), cl.UserEvent(context)
    earlier = spin(queue, (1,), None, buffer, wait_for=[gate])
    call = Call(library, "spin", spin, (), {}, [], device="cuda:0")
    library.start_timing(call)
    own = spin(queue, (1,), None, buffer)
    library.stop_timing(call)
    [timer] = call.timers
    finished_early = timer.done()
    gate.set_status(cl.command_execution_status.COMPLETE)
    timer.wait()
    assert not finished_early and timer.done() and call.clock == "events"
    assert own.profile.end - own.profile.start <= timer.nanoseconds()
    assert timer.nanoseconds() <= timer.stop.profile.end - earlier.profile.end


def test_bookkeeping_inside_an_operation_is_left_out_of_its_time():
    reporter = Reporter()
    assert reporter.unbilled(max, 1, 2) == 2
    reporter.thread.call = call = Call(None, "add", None, (), {}, [])
    reporter.unbilled(time.sleep, 0.01)
    assert call.excluded_nanoseconds >= 10_000_000
