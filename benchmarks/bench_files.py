"""Reading and writing files, and drawing."""

import os
from functools import partial

import inputs
import laspy
import numpy as np
import plyfile
import pye57
import pypcd4
import trimesh

import gridproj
from gridproj import plot


def columns(table):
    return np.column_stack([table[axis] for axis in "xyz"])


def with_laspy(path):
    las = laspy.read(path)
    return las.xyz, [np.asarray(las[name]) for name in las.point_format.dimension_names]


def with_plyfile(path):
    """It maps the file, so a field is read only when it is copied."""
    table = plyfile.PlyData.read(path)["vertex"].data
    return columns(table), [table[name].copy() for name in table.dtype.names[3:]]


def with_pye57(path):
    with pye57.E57(str(path)) as file:
        options = {"intensity": True, "colors": True, "ignore_missing_fields": True}
        scans = [file.read_scan(i, **options) for i in range(file.scan_count)]
    return np.vstack([np.column_stack([s[f"cartesian{axis}"] for axis in "XYZ"]) for s in scans])


def with_loadtxt(path):
    options = {".csv": {"delimiter": ",", "skiprows": 1}, ".pts": {"skiprows": 1}}
    return np.loadtxt(path, **options.get(path.suffix, {}))


# Each gives (n, 3) points and the fields, as gridproj.read does.
PEERS = {
    "las": ("laspy", with_laspy),
    "ply": ("plyfile", with_plyfile),
    "pcd": ("pypcd4", lambda path: columns(pypcd4.PointCloud.from_path(path).pc_data)),
    "e57": ("pye57", with_pye57),
    "obj": ("trimesh", partial(trimesh.load, process=False)),
    "off": ("trimesh", partial(trimesh.load, process=False)),
    "stl": ("trimesh", trimesh.load),
    "glb": ("trimesh", lambda path: trimesh.load(path, process=False).to_mesh()),
    "text": ("numpy.loadtxt", with_loadtxt),
    "bin": ("numpy.fromfile", partial(np.fromfile, dtype=np.float32)),
}


def _peer_reads(path):
    try:
        PEERS[path.parent.name][1](path)
    except Exception:  # each library has errors of its own
        return False
    return True


def compare(race, report, title, files, rounds):
    calls = {}
    for path, kind in files.items():
        calls[path, "peer"] = partial(PEERS[kind][1], path)
        calls[path, "ours"] = partial(gridproj.read, path)
    seconds = race(calls, rounds)
    rows = [["file", "peer", "peer's ms", "our ms", "ratio"]]
    for path, kind in files.items():
        peer, ours = seconds[path, "peer"], seconds[path, "ours"]
        rows.append(
            [
                path.name,
                PEERS[kind][0],
                f"{1e3 * peer:.3f}",
                f"{1e3 * ours:.3f}",
                f"{ours / peer:.2f}",
            ]
        )
    report(title, rows)


@inputs.needs(inputs.FORMATS, "GRIDPROJ_DATA")
def bench_samples(race, report):
    paths = sorted(inputs.FORMATS.glob("*/*.*"))
    files = {path: path.parent.name for path in paths if _peer_reads(path)}
    compare(race, report, "Reading the samples", files, 9)


def bench_large_files(race, report, tmp_path):
    points = inputs.terrain(2_000_000).round(3)
    cloud = gridproj.PointCloud(points, {"intensity": np.arange(len(points)).astype("u2")})
    files = {
        tmp_path / f"2-million.{suffix}": suffix.replace("laz", "las")
        for suffix in ("las", "laz", "ply", "pcd")
    }
    for path in files:
        gridproj.write(path, cloud)
    np.savetxt(text := tmp_path / "10-million.xyz", points[:500_000], "%.3f")
    text.write_bytes(text.read_bytes() * 20)
    for kind in "stl", "glb":
        trimesh.creation.icosphere(7).export(mesh := tmp_path / f"327680-triangles.{kind}")
        files[mesh] = kind
    compare(race, report, "Reading large files", files | {text: "text"}, 3)


def bench_writing(race, report, tmp_path):
    """From arrays to a file that is safe on the disk, as gridproj.write leaves it."""
    points = inputs.terrain(2_000_000).round(3)
    intensity = np.arange(len(points)).astype("u2")
    cloud, names = (
        gridproj.PointCloud(points, {"intensity": intensity}),
        ["x", "y", "z", "intensity"],
    )

    def table():
        return np.rec.fromarrays([*points.T, intensity], names=names)

    def las(path):
        data = laspy.create(point_format=6)
        data.header.scales, data.header.offsets = [0.001] * 3, points[0].round()
        data.xyz, data.intensity = points, intensity
        data.write(path)

    peers = {
        ".las": las,
        ".laz": las,
        ".ply": lambda p: plyfile.PlyData([plyfile.PlyElement.describe(table(), "vertex")]).write(
            p
        ),
        ".pcd": lambda p: pypcd4.PointCloud.from_points(
            [*points.T, intensity], names, [np.float64] * 3 + [np.uint16]
        ).save(p, pypcd4.Encoding.BINARY),
        ".npz": lambda path: np.savez(path, points=points, intensity=intensity),
        ".csv": lambda path: np.savetxt(path, table(), ["%.3f"] * 3 + ["%d"], ","),
    }

    def synced(suffix):
        peers[suffix](path := tmp_path / f"peer{suffix}")
        with path.open("r+b") as file:
            os.fsync(file.fileno())

    calls = {(s, "peer"): partial(synced, s) for s in peers}
    calls |= {
        (s, "ours"): partial(gridproj.write, tmp_path / f"a{s}", cloud, overwrite=True)
        for s in peers
    }
    seconds, rows = race(calls, 3), [["format", "peer's ms", "our ms", "ratio"]]
    for suffix in peers:
        peer, ours = seconds[suffix, "peer"], seconds[suffix, "ours"]
        rows.append([suffix, f"{1e3 * peer:.0f}", f"{1e3 * ours:.0f}", f"{ours / peer:.2f}"])
    report("Writing 2 million points", rows)


def bench_plot(race, report, tmp_path):
    clouds = {n: inputs.terrain(n) for n in (2048, 10**7)}
    layouts = {n: gridproj.embed(points) for n, points in clouds.items()}

    def draw(n):
        plot.projection(clouds[n], layouts[n]).savefig(inputs.OUTPUT / f"plot-{n}.png")

    seconds = race({n: partial(draw, n) for n in clouds}, 3)
    report(
        "plot.projection to a PNG",
        [["points", "seconds"], *([f"{n:,}", f"{t:.2f}"] for n, t in seconds.items())],
    )
