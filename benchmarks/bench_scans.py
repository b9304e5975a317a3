"""MuGNet on many scans at once, and on files too large for one pass."""

import sys

import inputs
import numpy as np
import pytest
from memory import measured

import gridproj
from gridproj import metrics
from gridproj.io import las
from gridproj.io.las_records import to_las

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

ROOMS = """
import sys, torch; sys.path.insert(0, {folder!r}); torch.set_num_threads(1)
from inputs import rooms
net, graph = gridproj.load_model("street-lidar", "cpu").runtime.network.mugnet, rooms({count})
"""


def bench_many_scans_in_one_pass(report):
    rows = [["scans", "seconds", "peak MB of the whole process"]]
    for count in 1, 5, 12, 34, 45:
        setup = ROOMS.format(folder=str(inputs.HERE), count=count)
        seconds, peak, _ = measured(setup, "with torch.inference_mode(): net(*graph)")
        rows.append([count, f"{seconds:.2f}", f"{peak / 1e6:.0f}"])
    report("MuGNet's Table 4: the network on 1,000 superpoints a scan, one thread", rows)


def bench_what_tiles_cost(report):
    model, parts = gridproj.load_model("aerial-lidar", "cpu"), list(inputs.tiled(3e6))
    fields = {
        name: np.concatenate([part.fields[name] for part in parts]) for name in parts[0].fields
    }
    cloud = gridproj.PointCloud(np.concatenate([part.points for part in parts]), fields)
    scored = np.isin(truth := fields["classification"], range(2, 7))
    rows = [["points in a tile", "mIoU"]]
    for tile in len(cloud), 1_000_000, 100_000:
        pairs = metrics.confusion(truth[scored], model.predict(cloud, tile=tile)[scored])
        rows.append(
            [f"{tile:,}", f"{100 * np.mean([*metrics.class_scores(pairs)[1].values()]):.2f}"]
        )
    report(f"Tiles of a scan of {len(cloud):,} points", rows)


def bench_50_million_points(report, tmp_path):
    rows = [["points", "seconds", "ns a point", "peak MB"]]
    setup = "from gridproj.inference.files import label_file\n"
    setup += "model = gridproj.load_model('aerial-lidar', 'cpu')"
    for n in 5e6, 5e7:
        source, target, points = tmp_path / "in.laz", tmp_path / "out.laz", 0
        header = next(inputs.tiled(1)).header or to_las(gridproj.PointCloud([[0.01] * 3]), None)[0]
        with source.open("wb") as file, las.writer(file, header, True) as writer:
            for part in inputs.tiled(n):
                part = gridproj.PointCloud(part.points.round(2), part.fields, header=header)
                writer.write_points(to_las(part, None)[1])
                points += len(part)
        seconds, peak, _ = measured(
            setup, f"label_file(model, {str(source)!r}, {str(target)!r}, overwrite=True)"
        )
        rows.append(
            [f"{points:,}", f"{seconds:.1f}", f"{1e9 * seconds / points:.0f}", f"{peak / 1e6:.0f}"]
        )
    report("From LAZ to labelled LAZ, all cores", rows)
