"""Runs a command, and samples its processes by ptrace as often as it can."""

import subprocess
import sys

from flopline.capture.sampling.process_tree import ProcessTree
from flopline.capture.sampling.ptrace import Tracer
from flopline.capture.user_code import UserCode
from flopline.hardware.host import describe_host
from flopline.profile.builder import Builder
from flopline.profile.model import Profile

profile = Profile(kind="run", command=sys.argv[1:], host=describe_host())
tree = ProcessTree(Builder(profile), UserCode(), keep_code=False)
tracer = Tracer(tree)
with subprocess.Popen(sys.argv[1:]) as child:
    tree.add(child.pid, 0.0)
    while child.poll() is None:
        tree.scan_proc()
        tracer.poll()
        tree.reap()
sys.exit(child.returncode)
