"""Time and peak memory of a statement, in a process of its own. Linux only."""

import subprocess
import sys
from typing import NamedTuple

# The peak is the process's own high-water mark: getrusage would include its parent's.
SCRIPT = """
import re, time, numpy, gridproj
def status(key):
    return 1024 * int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
{setup}
open("/proc/self/clear_refs", "w").write("5")
before, start = status("VmRSS"), time.perf_counter()
{statement}
print(time.perf_counter() - start, status("VmHWM"), status("VmHWM") - before)
"""


class Measured(NamedTuple):
    seconds: float
    peak: float
    added: float  # bytes beyond what the setup left in use


def measured(setup, statement):
    script = SCRIPT.format(setup=setup, statement=statement)
    return Measured(*map(float, subprocess.check_output([sys.executable, "-c", script]).split()))
