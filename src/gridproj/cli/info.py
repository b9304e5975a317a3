import numpy as np

from gridproj.cli.common import Input, Json, progress, report
from gridproj.io import read
from gridproj.io.crs import UnreadableCrsError


def info(file: Input, as_json: Json = False) -> None:
    """Describe a file: its points, bounds and fields.

    \b
    Examples:
      gridproj info scan.laz
      gridproj info scan.laz --json
    """
    with progress(1) as step:
        step(f"reading {file.name}", 0)
        cloud = read(file)
    valid = cloud.valid
    finite = int(valid.sum())
    axes = [axis[valid] for axis in cloud.points.T] if finite else []
    low, high = ([float(end(axis)) for axis in axes] or None for end in (np.min, np.max))
    try:
        crs = cloud.crs and cloud.crs.name
    except UnreadableCrsError:
        crs = "unreadable"
    faces = 0 if cloud.faces is None else len(cloud.faces)
    result = {
        "points": len(cloud),
        "finite_points": finite,
        "min": low,
        "max": high,
        "fields": list(cloud.fields),
        "faces": faces,
        "crs": crs,
    }
    lines = {
        "points": f"{len(cloud):,}" + f" ({len(cloud) - finite:,} are NaN)" * (finite < len(cloud)),
        "min": low and " ".join(f"{value:.10g}" for value in low),
        "max": high and " ".join(f"{value:.10g}" for value in high),
        "fields": ", ".join(cloud.fields) or "none",
        "faces": faces and f"{faces:,}",
        "crs": crs,
    }
    report(result, "\n".join(f"{key:8}{text}" for key, text in lines.items() if text), as_json)
