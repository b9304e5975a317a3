"""Labels a scan and a shape as a new user would. `make check-dist` runs it in an empty folder."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import gridproj
from gridproj import shapes


def command(line):
    subprocess.run([Path(sys.executable).with_name("gridproj"), *line.split()], check=True)


if __name__ == "__main__":
    assert not find_spec("torch")
    (scan, classes), (chair, parts) = shapes.town(), shapes.chair()
    gridproj.write("tile.laz", scan.round(2))
    gridproj.write("chair.ply", chair)
    command("segment tile.laz --model aerial-lidar -o out.laz")
    command("segment chair.ply --model shapenet-parts -o out.ply")
    assert (gridproj.read("out.laz").fields["classification"] == classes).mean() > 0.95
    assert (gridproj.read("out.ply").fields["classification"] == 12 + parts).mean() > 0.85
    command("export aerial-lidar -o exported")
    command("demo")
    assert Path("gridproj-demo.png").stat().st_size
