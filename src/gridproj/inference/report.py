"""Writes a self-contained HTML report on labelled files, and the same figures as JSON."""

from __future__ import annotations

import base64
import html
import io
import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import ranks
from gridproj.axes import righting, turn
from gridproj.inference.files import DOUBTFUL
from gridproj.inference.model import Model
from gridproj.io import labelled
from gridproj.io.output import atomic_output
from gridproj.labels import NO_LABEL
from gridproj.plot import class_colours, from_above

if TYPE_CHECKING:
    from numpy.typing import NDArray

_DRAWN = 300_000  # the most points drawn of one file
# the pixels in all pictures together, and the limits on one picture's side
_PIXELS, _LARGEST, _SMALLEST = 12_000_000, 320, 40
_MAP = 1000  # the longer side of the overview map
_CAPTION = """
<p>North is up, and wide gaps between files are narrowed. The redder a file's frame, the more of its
labels are doubtful. Click one to go to it.</p>"""
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em; }
table { border-collapse: collapse; } td, th { padding: 0.1em 0.8em 0.1em 0; text-align: left; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
.key { display: inline-block; width: 0.9em; height: 0.9em; margin-right: 0.4em; }
svg { width: 100%; max-height: 80vh; } svg image { image-rendering: pixelated; }
.map { background: #f2f2f2; } .map rect { fill: transparent; vector-effect: non-scaling-stroke; }
section { display: flex; flex-wrap: wrap; gap: 1.5em; border-top: 1px solid #ccc; padding: 1em 0; }
section svg { width: 320px; height: 320px; flex: none; } section div { flex: 1; min-width: 16em; }
.unseen { height: 0; overflow: hidden; }
h3 { margin: 0; overflow-wrap: anywhere; } .error { color: #b00020; overflow-wrap: anywhere; }
"""


def write_report(
    folder: str | os.PathLike[str],
    results: Sequence[dict[str, Any]],
    model: Model,
    up: str | None = None,
    threads: int | None = None,
) -> None:
    """Write report.html and report.json for what `label_files` returned, replacing earlier ones.

    Failed files come first, and then those with the greatest share of doubtful labels.
    """
    counts = sum((Counter(each.get("classes", {})) for each in results), Counter[str]())
    known = NO_LABEL | model.labels.names
    names = {code: known.get(int(code), "kept") for code in sorted(counts, key=int)}
    colours = class_colours([*map(int, names)], getattr(model.settings, "las_codes", False))
    side = int(np.clip((_PIXELS / len(results)) ** 0.5, _SMALLEST, _LARGEST))
    tiles, pictures = sorted(map(_figures, results), key=_worst_first), {}
    for number, tile in enumerate(tiles):
        if tile.get("shares"):
            try:
                points, codes = _sample(tile, _view(tile, model, up), ranks.threads(threads))
            except (ValueError, OSError):  # the file is still listed, without a picture
                continue
            tile["bounds"] = [
                *points[:, :2].min(axis=0).tolist(),
                *points[:, :2].max(axis=0).tolist(),
            ]
            pictures[number] = _data_url(from_above(points, codes, colours, side))
    whole = {"classes": counts, "doubtful": sum(each.get("doubtful", 0) for each in results)}
    figures = _figures(whole) | {"names": names, "doubtful_below": DOUBTFUL, "tiles": tiles}

    Path(folder).mkdir(parents=True, exist_ok=True)
    page = _page(figures, pictures, colours, model.task == "scans")
    for name, text in ("report.json", json.dumps(figures, indent=1)), ("report.html", page):
        with atomic_output(Path(folder, name), overwrite=True) as file:
            file.write(text.encode(errors="replace"))


def _figures(result: dict[str, Any]) -> dict[str, Any]:
    if "error" in result:
        return dict(result)
    total = max(sum(result["classes"].values()), 1)
    shares = {
        code: 100 * result["classes"][code] / total for code in sorted(result["classes"], key=int)
    }
    return result | {"shares": shares, "doubtful_share": 100 * result["doubtful"] / total}


def _worst_first(tile: dict[str, Any]) -> float:
    return -float(tile.get("doubtful_share", np.inf))


def _view(tile: dict[str, Any], model: Model, up: str | None) -> NDArray[np.float64]:
    """The rotation to draw with: a scan is seen from above, and an upright object at a slant."""
    if "rotation" not in tile:
        return righting(up or "z", "z")
    upright = np.transpose(tile["rotation"]) @ righting(model.settings.up, "y")
    return np.asarray(upright @ turn("y", -50) @ turn("x", 20))


def _sample(
    tile: dict[str, Any], view: NDArray[Any], threads: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    rng, share, points, codes = np.random.default_rng(0), _DRAWN / tile["points"], [], []
    for chunk in labelled.chunks_of(Path(tile["output"]), threads):
        cloud = chunk.on_surface(_DRAWN)
        rows = np.flatnonzero(cloud.valid & (rng.random(len(cloud)) < share))
        points.append(cloud.points[rows] @ view)
        codes.append(cloud.fields.get(tile["field"], cloud.fields.get("classification"))[rows])  # type: ignore[index]
    return np.concatenate(points), np.concatenate(codes)


def _data_url(picture: NDArray[np.uint8]) -> str:
    from matplotlib.image import imsave

    imsave(file := io.BytesIO(), picture, format="png")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _page(
    figures: dict[str, Any], pictures: dict[int, str], colours: dict[int, str], has_map: bool
) -> str:
    tiles, failed = figures["tiles"], sum("error" in tile for tile in figures["tiles"])
    bounds = {number: tiles[number]["bounds"] for number in pictures}
    boxes = _boxes(bounds) if has_map else {n: _boxes({n: own})[n] for n, own in bounds.items()}
    overview = _map(tiles, boxes, pictures)  # it also holds each file's picture
    overview = overview + _CAPTION if has_map else f'<div class="unseen">{overview}</div>'
    sections = [
        _section(number, tile, boxes.get(number), figures["names"], colours)
        for number, tile in enumerate(tiles)
    ]
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>gridproj report</title><style>{_STYLE}</style>
<h1>gridproj report</h1>
<p>{len(tiles):,} files, of which {failed:,} failed; {sum(figures["classes"].values()):,} points.
{figures["doubtful_share"]:.1f}% of the labels are doubtful: the model gave them a probability under
{DOUBTFUL}.</p>
{overview}
{_table(figures, figures["names"], colours)}
<h2>Files, worst first</h2>
{"".join(sections)}
</html>
"""


def _boxes(bounds: dict[int, list[float]]) -> dict[int, list[float]]:
    """Each file's x, y, width and height on the map."""
    if not bounds:
        return {}
    west, south, east, north = np.array([*bounds.values()]).T
    usual = float(np.median(np.maximum(east - west, north - south)))
    (west, east), (south, north) = _closer(west, east, usual), _closer(south, north, usual)
    scale = _MAP / (max(east.max() - west.min(), north.max() - south.min()) or 1)
    table = np.column_stack([west - west.min(), north.max() - north, east - west, north - south])
    table = np.maximum(table * scale, [0, 0, 0.01, 0.01]).round(4)
    return dict(zip(bounds, table.tolist(), strict=True))


def _closer(lows: NDArray[Any], highs: NDArray[Any], widest: float) -> tuple[NDArray[Any], ...]:
    """Shift intervals along an axis so that no gap between them is wider than `widest`."""
    order, shifts = lows.argsort(), np.zeros(len(lows))
    gaps = lows[order][1:] - np.maximum.accumulate(highs[order])[:-1]
    shifts[order[1:]] = (gaps - widest).clip(min=0).cumsum()
    return lows - shifts, highs - shifts


def _map(tiles: list[Any], boxes: dict[int, list[float]], pictures: dict[int, str]) -> str:
    images, frames = [], []
    for number, (x, y, width, height) in reversed(boxes.items()):
        place, share = (
            f'x="{x}" y="{y}" width="{width}" height="{height}"',
            tiles[number]["doubtful_share"],
        )
        content = f'preserveAspectRatio="none" href="{pictures[number]}"'
        images.append(f'<image id="p{number}" {place} {content}/>')
        redness, weight = min(round(22 * share), 220), min(1 + share / 4, 4)
        stroke = f'stroke="rgb({redness},0,0)" stroke-width="{weight:.1f}"'
        title = f"<title>{_name(tiles[number])}: {share:.1f}% doubtful</title>"
        frames.append(f'<a href="#f{number}"><rect {place} {stroke}>{title}</rect></a>')
    right, bottom = (max((b[i] + b[i + 2] for b in boxes.values()), default=0) for i in (0, 1))
    view = f'viewBox="-10 -10 {right + 20} {bottom + 20}"'
    return f'<svg class="map" {view}>{"".join(images + frames)}</svg>' if boxes else ""


def _section(
    number: int, tile: dict[str, Any], box: list[float] | None, names: Any, colours: dict[int, str]
) -> str:
    if "error" in tile:
        body = f'<p class="error">{html.escape(tile["error"])}</p>'
    else:
        body = f"<p>{tile['points']:,} points; <b>{tile['doubtful_share']:.1f}% doubtful</b></p>"
        if "category" in tile:
            kind = html.escape(tile["nearest_category"])
            unknown = "unknown; the nearest is " if tile["category"] == "unknown" else ""
            body += f"<p>Category: {unknown}{kind}, at {tile['category_probability']:.2f}</p>"
        body += _table(tile, names, colours)
    picture = (
        f'<svg viewBox="{" ".join(map(str, box))}"><use href="#p{number}"/></svg>' if box else ""
    )
    return f'<section id="f{number}">{picture}<div><h3>{_name(tile)}</h3>{body}</div></section>\n'


def _table(figures: dict[str, Any], names: dict[str, str], colours: dict[int, str]) -> str:
    rows = [
        f'<tr><td><span class="key" style="background: {colours[int(code)]}"></span>'
        f'{html.escape(names[code])}<td class="number">{code}<td class="number">{share:.1f}%'
        f'<td class="number">{figures["classes"][code]:,}'
        for code, share in figures["shares"].items()
    ]
    head = "".join(f'<th class="number">{title}' for title in ("code", "share", "points"))
    return f"<table><tr><th>class{head}{''.join(rows)}</table>" if rows else ""


def _name(tile: dict[str, Any]) -> str:
    return html.escape(Path(tile["input"]).name)
