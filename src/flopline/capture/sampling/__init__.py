"""The sample engine, which watches a target from outside.

`rings` (or `ptrace`, where perf_event_open is forbidden) reports native addresses, and threads that
start and end, to the `process_tree`. On each tick of the `sampler`, every process reads its
`python_stacks` and charges the time to its `threads`. Afterwards `results` names what was tallied.
"""
