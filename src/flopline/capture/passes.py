"""One run of a target, with the sampler beside it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from flopline.capture.launch import launch
from flopline.capture.sampling import java, results
from flopline.capture.sampling.sampler import Listener, Sampler
from flopline.capture.user_code import UserCode
from flopline.profile.builder import Builder

if TYPE_CHECKING:
    from flopline.capture.exact.session import Session


def sample_run(
    builder: Builder,
    user_code: UserCode,
    command: list[str],
    environment: Mapping[str, str],
    *,
    session: "Session | None" = None,
    listeners: Sequence[Listener] = (),
) -> int:
    """Runs `command`, fills in its status, times and processes, and returns its pid."""
    profile = builder.profile
    started = java.with_map_at_exit(command)
    with (
        Sampler(builder, user_code, keep_code=session is None) as sampler,
        java.PerfMaps(options_added=started != command) as maps,
    ):
        sampler.listeners += [maps, *listeners]
        sampler.prepare(registers=profile.engine == "exact")
        with (session.launch if session else launch)(started, environment) as child:
            sampler.watch(child.pid, lambda: child.poll() is not None)
        profile.exit_status, profile.seconds = child.status, child.seconds
        profile.notes += maps.finish(sampler.tree.everyone)
        results.record(sampler, builder, session)
    if len(profile.processes[0].command) < 2 or started != command:
        profile.processes[0].command = command  # it ended before /proc was read
    return child.pid
