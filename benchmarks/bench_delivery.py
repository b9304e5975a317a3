"""A delivery: borders between files, terrain, doubt, and fine-tuning."""

import json
import subprocess

import laspy
import numpy as np
import pdal
import pytest
import sites
import tifffile
from bench_commands import command, one_core, write_tiled  # noqa: F401
from inputs import SITES
from memory import measured
from scipy.interpolate import LinearNDInterpolator

import gridproj
from gridproj.inference.delivery import label_files
from gridproj.inference.rasters import write_raster
from gridproj.io.geotiff import NO_DATA
from gridproj.training import train

pytestmark = sites.needed


@pytest.fixture(scope="module")
def model():
    return gridproj.load_model("aerial-lidar", "cpu")


def cut_in_nine(path, folder):
    """Writes nine files, and gives the rows of the whole in the order of their names."""
    folder.mkdir()
    las = laspy.read(path)
    corner = las.xyz[:, :2] - las.xyz[:, :2].min(axis=0)
    parts = (2.999 * corner / corner.max(axis=0)).astype(int) @ [3, 1]
    for part in np.unique(parts):
        las[parts == part].write(folder / f"{part}.laz")
    return np.argsort(parts, kind="stable")


def bench_borders(model, race, report, tmp_path):
    def label(site, way):
        source = tmp_path / site if way == "nine" else firsts[site]
        label_files(model, [source], tmp_path / f"{site}-{way}", overwrite=True, threads=1)

    def codes(site, way):
        paths = sorted((tmp_path / f"{site}-{way}").glob("*.laz"))
        return np.concatenate([laspy.read(path).classification for path in paths])

    firsts = {site: own[0][0] for site, own in sites.files().items()}
    orders = {site: cut_in_nine(path, tmp_path / site) for site, path in firsts.items()}
    seconds = race({w: lambda w=w: [label(s, w) for s in firsts] for w in ("whole", "nine")}, 2)
    same = [100 * (codes(s, "whole")[orders[s]] == codes(s, "nine")).mean() for s in firsts]
    figures = (
        f"{np.mean(same):.2f}%",
        f"{min(same):.2f}%",
        f"{seconds['nine'] / seconds['whole']:.2f}x",
    )
    report("Each site cut into 3 x 3 files", [["the same labels", "at worst", "time"], figures])


def terrain_errors(source, ground, target, model=None):
    """Against the triangles of the producer's ground, at the middle of every cell."""
    grid = write_raster([source], target, 1, model=model, overwrite=True)
    heights = tifffile.imread(target)
    rows, columns = np.indices(heights.shape) + 0.5
    errors = heights - ground(grid.west + columns, grid.north - rows)
    return np.where(heights == NO_DATA, np.nan, errors)


@pdal.needed
def bench_terrain_errors(model, report, tmp_path):
    found = {}
    for site, own in sites.files().items():
        pairs = []
        for path, truth in own:
            points = gridproj.read(path).points[truth == 2]
            x0, y0 = points[0, :2]
            surface = LinearNDInterpolator(points[:, :2] - [x0, y0], points[:, 2])

            def ground(x, y, surface=surface, x0=x0, y0=y0):
                return surface(x - x0, y - y0)

            pdal.run(pdal.GROUND, path, tmp_path / "smrf.las")
            ours = terrain_errors(path, ground, tmp_path / "a.tif", model)
            theirs = terrain_errors(tmp_path / "smrf.las", ground, tmp_path / "a.tif")
            is_known = np.isfinite(ours + theirs)
            pairs.append([np.mean(each[is_known] ** 2) ** 0.5 for each in (ours, theirs)])
        found[site] = np.mean(pairs, axis=0)
    found["median"] = np.median([*found.values()], axis=0)
    rows = [[site, f"{a:.3f}", f"{b:.3f}", f"{a / b:.2f}"] for site, (a, b) in found.items()]
    report("Terrain at 1 m, RMSE in metres", [["site", "gridproj", "from smrf", "ratio"], *rows])


@pdal.needed
@pytest.mark.usefixtures("one_core")
def bench_terrain_speed(race, report, tmp_path):
    source, target = tmp_path / "in.laz", tmp_path / "out.tif"
    writer = {"type": "writers.gdal", "filename": str(target), "resolution": 1}
    stages = [str(source), writer | {"output_type": "idw", "where": "Classification == 2"}]
    calls = {
        "PDAL": lambda: subprocess.run(
            [pdal.PROGRAM, "pipeline", "--stdin"], input=json.dumps(stages), text=True, check=True
        ),
        "gridproj": lambda: command("terrain", source, "-o", target, "--force"),
    }
    points, seconds = write_tiled(source, 5e6), race(calls, 3)
    rows = [[name, f"{t:.2f}", f"{seconds['PDAL'] / t:.2f}x"] for name, t in seconds.items()]
    report(f"Terrain of {points:,} classified points, one core", [["", "seconds", "speed"], *rows])


def bench_terrain_memory(report, tmp_path):
    source, rows = tmp_path / "in.laz", [["points", "peak MB"]]
    for n in 5e6, 2e7, 5e7:
        points = write_tiled(source, n)
        setup = "from gridproj.inference.rasters import write_raster"
        run = f"write_raster([{str(source)!r}], {str(tmp_path / 'a.tif')!r}, overwrite=True)"
        rows.append([f"{points:,}", f"{measured(setup, run).peak / 1e6:.0f}"])
    report("Terrain from LAZ", rows)


def bench_doubt(model, report):
    is_wrong, confidence = [], []
    for path, truth in (each for own in sites.files().values() for each in own):
        found = model.segment(gridproj.read(path))
        is_wrong.append(~sites.allowed()[truth, found.codes])
        confidence.append(found.confidence)
    is_wrong, confidence = np.concatenate(is_wrong), np.concatenate(confidence)
    least = np.argsort(confidence, kind="stable")[: len(confidence) // 10]
    figures = (
        f"{100 * is_wrong.mean():.1f}%",
        f"{100 * is_wrong[least].sum() / is_wrong.sum():.1f}%",
    )
    report("All validation points", [["wrong", "of those, in the least confident tenth"], figures])


def with_solar_panels(cloud, seed):
    """Tilted tables, 4 m by 12 and up to 2.5 m high, over some of the open ground."""
    points, codes = cloud.points.copy(), cloud.fields["classification"].astype(int)
    x, y = (points[:, :2] + np.random.default_rng(seed).uniform(0, 50, 2)).T
    is_panel = (codes == 2) & (x % 16 < 12) & (y % 9 < 4) & (y % 54 < 27)
    points[is_panel, 2] += 0.8 + 0.42 * (y[is_panel] % 9)
    codes = np.select([is_panel, codes > 18], [40, 0], codes)
    return gridproj.PointCloud(points, cloud.fields | {"classification": codes})


def bench_fine_tuning(model, report, tmp_path):
    """On half of a site with no buildings, with generated things that have no class in it."""
    if not (path := SITES / "nl_power_line_val/1.laz").exists():
        pytest.skip(f"it needs a tile with no buildings as {path}")
    cloud = gridproj.read(path)
    is_south = cloud.points[:, 1] < np.median(cloud.points[:, 1])
    south, north = with_solar_panels(cloud[is_south], 0), with_solar_panels(cloud[~is_south], 1)
    (tmp_path / "data").mkdir()
    gridproj.write(tmp_path / "data/south.npz", south)
    settings = ["training.minutes=2", "training.threads=1", "data.ignore=[0]"]
    tuned = train(
        "scans", tmp_path / "data", tmp_path / "run", settings=settings, start_from="aerial-lidar"
    )
    is_said, is_true = tuned.predict(north) == 40, north.fields["classification"] == 40
    new = 100 * (is_said & is_true).sum() / (is_said | is_true).sum()
    rows = [["the new class on the other half", "", f"{new:.1f}"]]
    before, after = (
        sites.by_site(lambda path, each=each: each.predict(gridproj.read(path)))
        for each in (model, tuned)
    )
    for site, own in before.items():
        if "building" in own:
            ious = own["building"], after[site]["building"]
            rows.append([f"building, {site}", *(f"{iou:.1f}" for iou in ious)])
    report("Two minutes of fine-tuning, IoU", [["", "before", "after"], *rows])
