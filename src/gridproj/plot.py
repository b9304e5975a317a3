"""Pictures of clouds, their images and their labels, as in the paper's Figures 3, 4 and 6.

The functions that make a figure return a Matplotlib `Figure` that no window shows: call its
`savefig`, or leave it as the last line of a notebook cell.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgb, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from gridproj import _checks

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike, NDArray

    from gridproj.projection.project import Embedding

Names = Mapping[int, str] | None

_SIDE = 720  # pixels across one panel
_MOST_DRAWN = 1_000_000  # points: twice as many as a panel has pixels
_MOST_IN_LEGEND = 20
_ORDER = [0, 2, 4, 6, 8, 10, 12, 16, 18, 14, 1, 3, 5, 7, 9, 11, 13, 17, 19]  # strong colours first
_PALETTE = colormaps["tab20"](_ORDER)[:, :3]
_LAS_COLOURS = {
    1: "#9a9a9a",
    2: "#c9a66b",
    3: "#b7dd7a",
    4: "#63b64d",
    5: "#1f7a33",
    6: "#d9442f",
    7: "#e040c8",
    9: "#3a8fe0",
    14: "#ffd21f",
    17: "#7a5cc8",
    18: "#7d1670",
}
_TURN, _TILT = np.radians([55, 28])  # the direction that a cloud is seen from
_UPRIGHT = {"x": [1, 2, 0], "y": [2, 0, 1], "z": [0, 1, 2]}


def cloud(
    points: ArrayLike,
    labels: ArrayLike | None = None,
    *,
    up: str = "z",
    names: Names = None,
    las_codes: bool = False,
    axes: Axes | None = None,
) -> Figure:
    """Draw (n, 3) points from above and to one side, coloured by integer label or else by height.

    Args:
        up: the axis that points up: "x", "y" or "z".
        names: label names, for a legend.
        las_codes: whether the labels are LAS classes, which have their usual colours.
        axes: where to draw, instead of in a new figure.

    >>> from gridproj import shapes
    >>> figure = cloud(*shapes.chair(), up="y", names={0: "back", 1: "seat", 2: "legs"})
    """
    xyz = _checks.numeric(points, "points")
    if xyz.ndim != 2 or xyz.shape[1] != 3:
        raise ValueError(f"points must have shape (n, 3), not {xyz.shape}")
    if up not in _UPRIGHT:
        raise ValueError(f"up must be x, y or z, not {up!r}")
    rows = _rows_to_draw(len(xyz))
    rows = rows[np.isfinite(xyz[rows]).all(axis=1)]
    upright = _checks.coordinates(xyz[rows][:, _UPRIGHT[up]]).astype(np.float64)
    if labels is None:
        low, high = np.percentile(upright[:, 2], [1, 99])
        colours = colormaps["viridis"]((upright[:, 2] - low) / (high - low or 1))[:, :3]
    else:
        labels = _labels(labels, len(xyz))[rows]
        colours = _colours(labels, las_codes)
    return _show(_render(upright, colours), axes, labels, names, las_codes=las_codes)


def cutaway(points: NDArray[Any], codes: NDArray[Any], names: Mapping[int, str]) -> NDArray[Any]:
    """Which points of a room `cloud` should draw: all but the ceiling and the nearer walls."""

    def is_a(name: str) -> NDArray[np.bool_]:
        return np.isin(codes, [code for code in names if names[code] == name])

    if not is_a("floor").any():
        return np.ones(len(points), bool)
    nearness = points[:, :2] @ [np.cos(_TURN), np.sin(_TURN)]
    is_near = nearness > np.median(nearness[is_a("floor")])
    return np.asarray(~(is_a("ceiling") | (is_a("wall") & is_near)))


def class_colours(codes: Sequence[int], las_codes: bool) -> dict[int, str]:
    """Each code's colour as "#rrggbb", as `cloud` draws it."""
    colours = _colours(np.array(codes), las_codes)
    return {code: to_hex(tuple(colour)) for code, colour in zip(codes, colours, strict=True)}


def from_above(
    points: NDArray[Any], codes: NDArray[Any], colours: Mapping[int, str], side: int
) -> NDArray[np.uint8]:
    """An (H, W, 4) uint8 top view, with north up and at most `side` pixels a side.

    Each pixel has the colour of its highest point's code, and is transparent if it has no point.
    """
    extent = np.ptp(points[:, :2], axis=0)
    shape = np.maximum(extent / (extent.max() or 1), 1 / side)
    width, height = np.ceil(shape * min(side, (len(points) / 3 / shape.prod()) ** 0.5)).astype(int)
    points, codes = (each[points[:, 2].argsort()] for each in (points, codes))
    x, y = ((points[:, :2] - points[:, :2].min(axis=0)) / np.where(extent, extent, 1) * 0.9999).T
    known, which = np.unique(codes, return_inverse=True)
    palette = to_rgba_array([colours.get(code, "#000000") for code in known.tolist()])
    picture = np.zeros((height, width, 4), np.uint8)
    picture[(y * height).astype(int), (x * width).astype(int)] = 255 * palette[which]
    return picture[::-1].copy()


def image(
    layout: Embedding,
    labels: ArrayLike | None = None,
    *,
    names: Names = None,
    axes: Axes | None = None,
) -> Figure:
    """Draw the layout that `embed` returned, coloured by integer label or else by cluster."""
    labels = layout.cluster if labels is None else _labels(labels, len(layout.idx))
    rows = _rows_to_draw(len(labels))
    shrink = -(-layout.shape[0] // _SIDE)
    canvas = np.ones((-(-layout.shape[0] // shrink), -(-layout.shape[1] // shrink), 3))
    canvas[tuple((layout.idx[rows] // shrink).T)] = _colours(labels[rows])
    return _show(canvas, axes, labels[rows], names, framed=True)


def projection(
    points: ArrayLike,
    layout: Embedding,
    labels: ArrayLike | None = None,
    *,
    up: str = "z",
    names: Names = None,
) -> Figure:
    """Draw a cloud and its image side by side, coloured by cluster and then by any `labels`."""
    size = f"{layout.shape[0]:,} x {layout.shape[1]:,}"
    titles = [f"{len(layout.idx):,} points by cluster", f"{size} image"]
    if labels is not None:
        titles += ["labelled image", "labelled points"]
    figure, panels = side_by_side(titles)
    cloud(points, layout.cluster, up=up, axes=panels[0])
    image(layout, axes=panels[1])
    if labels is not None:
        image(layout, labels, axes=panels[2])
        cloud(points, labels, up=up, names=names, axes=panels[3])
    return figure


def comparison(
    points: ArrayLike,
    truth: ArrayLike,
    prediction: ArrayLike,
    *,
    up: str = "z",
    names: Names = None,
) -> Figure:
    """Draw the true labels, the predicted ones and the errors, in three panels."""
    count = len(np.asarray(points))
    wrong = _labels(truth, count) != _labels(prediction, count)
    figure, panels = side_by_side(["truth", "prediction", f"{wrong.mean():.1%} wrong"])
    cloud(points, truth, up=up, names=names, axes=panels[0])
    cloud(points, prediction, up=up, names=names, axes=panels[1])
    red, grey = _ORDER.index(6), _ORDER.index(14)
    cloud(points, np.where(wrong, red, grey), up=up, axes=panels[2])
    return figure


def _labels(labels: ArrayLike, count: int) -> NDArray[Any]:
    array = _checks.numeric(labels, "labels")
    if array.shape != (count,) or array.dtype.kind == "f":
        raise ValueError(f"labels must be ({count},) integers, not {array.shape} of {array.dtype}")
    return array


def _colours(labels: NDArray[Any], las_codes: bool = False) -> NDArray[Any]:
    """(n, 3) RGB colours, fixed for each code. Codes past the palette reuse it in other shades."""
    turn, place = np.divmod(labels.astype(np.int64), len(_PALETTE))
    colours: NDArray[Any] = _PALETTE[place] * (1 - 0.25 * (turn % 3))[:, None]
    for code, colour in _LAS_COLOURS.items() if las_codes else ():
        colours[labels == code] = to_rgb(colour)
    return colours


def _rows_to_draw(count: int) -> NDArray[np.int64]:
    if count <= _MOST_DRAWN:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).integers(0, count, _MOST_DRAWN))


def _render(xyz: NDArray[Any], colours: NDArray[Any]) -> NDArray[Any]:
    """Render points as discs with a depth buffer. Matplotlib's scatter draws a path for each."""
    turn, tilt = _TURN, _TILT
    right = np.array([-np.sin(turn), np.cos(turn), 0])
    near = np.array([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), np.sin(tilt)])
    view = (xyz - xyz[0]) @ np.stack([np.cross(right, near), right, near], axis=1)

    # Frame only the bulk of the points, so that outliers do not shrink the picture.
    low, high = np.percentile(view[:: 1 + len(view) // 50_000], [2, 98], axis=0)
    framed = (abs(view - (low + high) / 2) <= 1.5 * (high - low).max()).all(axis=1)
    view, colours = view[framed], colours[framed]
    low, high = view.min(axis=0), view.max(axis=0)
    view = (view - (low + high) / 2) / ((high - low)[:2].max() or 1)

    radius = min(round(0.25 * _SIDE / np.sqrt(len(view))), 8)
    centres = (view[:, :2] * (_SIDE - 2 * radius - 3) + _SIDE / 2).astype(np.intp) @ [_SIDE, 1]
    far_to_near = view[:, 2].argsort()
    rank = np.empty_like(far_to_near)
    rank[far_to_near] = np.arange(len(rank))
    front = np.full(_SIDE * _SIDE, -1)
    for down, across in np.ndindex(2 * radius + 1, 2 * radius + 1):
        if (down - radius) ** 2 + (across - radius) ** 2 <= radius * (radius + 1):
            np.maximum.at(front, centres + (down - radius) * _SIDE + across - radius, rank)
    shade = 0.7 + 0.3 * (front + 1) / len(rank)
    canvas = np.where(front[:, None] < 0, 1, colours[far_to_near[front]] * shade[:, None])
    return canvas.reshape(_SIDE, _SIDE, 3)


def side_by_side(titles: list[str]) -> tuple[Figure, list[Axes]]:
    """Make a figure with a row of titled panels. Each panel can be passed as `axes`."""
    figure = Figure((4.4 * len(titles), 4.7), dpi=130, layout="tight")
    return figure, [
        figure.add_subplot(1, len(titles), i + 1, title=t) for i, t in enumerate(titles)
    ]


def _show(
    canvas: NDArray[Any],
    axes: Axes | None,
    labels: Any,
    names: Names,
    framed: bool = False,
    las_codes: bool = False,
) -> Figure:
    axes = axes or side_by_side([""])[1][0]
    axes.imshow(canvas, interpolation="nearest" if framed and len(canvas) < 400 else "antialiased")
    axes.set(xticks=[], yticks=[], frame_on=framed)
    if names is not None and labels is not None:
        present = np.unique(labels)[:_MOST_IN_LEGEND]
        texts = [names.get(code, str(code)).replace("$", r"\$") for code in present.tolist()]
        patches = [Patch(color=colour) for colour in _colours(present, las_codes)]
        # below the picture, so that it hides no point
        place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0)}
        legend = axes.legend(patches, [" "] * len(texts), **place, ncols=3, frameon=False)
        # Set afterwards, since Matplotlib before 3.10 drops a label that starts with "_".
        for label, text in zip(legend.get_texts(), texts, strict=True):
            label.set(text=text, fontsize="small")
    figure = axes.figure.figure
    assert isinstance(figure, Figure)
    return figure
