"""MuGNet on many scans at once."""

import sys

import inputs
import pytest
from memory import measured

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SETUP = """
import sys, torch; sys.path.insert(0, {folder!r}); torch.set_num_threads(1)
from inputs import graphs
model = gridproj.load_model("street-lidar", "cpu", runtime="torch")
net, graph = model.runtime.network.mugnet, graphs({count})
"""


def bench_many_scans_in_one_pass(report):
    rows = [["scans", "seconds", "peak MB of the whole process"]]
    for count in 1, 5, 12, 34, 45:
        setup = SETUP.format(folder=str(inputs.HERE), count=count)
        seconds, peak, _ = measured(setup, "with torch.inference_mode(): net(*graph)")
        rows.append([count, f"{seconds:.2f}", f"{peak / 1e6:.0f}"])
    report("MuGNet's Table 4: the network on 1,000 superpoints a scan, one thread", rows)
