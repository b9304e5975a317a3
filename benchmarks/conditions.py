"""The states in which objects come, and things of no category.

No code is shared with training, though that has views, noise and clutter of similar kinds.
Each condition takes a shape with y up, and gives the new points and the rows of the first of them.
"""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from gridproj import metrics


def _directions(count, rng):
    return (vectors := rng.normal(size=(count, 3))) / np.linalg.norm(vectors, axis=1)[:, None]


def _whole(change):
    return lambda points, rng: (change(points, rng), np.arange(len(points)))


def _strays(points, rng):
    count = len(points) // 100
    return np.vstack([points, 2 * _directions(count, rng) * rng.random((count, 1)) ** (1 / 3)])


def _tilted(points, rng):
    angle = rng.uniform(0, 2 * np.pi)
    axis = np.array([np.cos(angle), 0, np.sin(angle)])
    return Rotation.from_rotvec(np.radians(30) * axis).apply(points)


def _single_view(points, rng):
    """Hidden point removal (Katz, Tal and Basri, 2007), from three radii away."""
    rays = points - 3 * _directions(1, rng)
    lengths = np.linalg.norm(rays, axis=1)[:, None]
    flipped = rays * (200 * lengths.max() / lengths - 1)
    rows = ConvexHull(np.vstack([flipped, np.zeros(3)])).vertices[:-1]
    return points[rows], rows


def _few(points, rng):
    return points[rows := rng.permutation(len(points))[:256]], rows


CONDITIONS = {
    "clean": _whole(lambda points, rng: points),
    "1% of strays, out to 2 radii": _whole(_strays),
    "one stray at 5 radii": _whole(lambda p, rng: np.vstack([p, 5 * _directions(1, rng)])),
    "z up": _whole(lambda points, rng: points @ [[1, 0, 0], [0, 0, 1], [0, -1, 0]]),
    "upside down": _whole(lambda points, rng: points * [1, -1, -1]),
    "tilted by 30 degrees": _whole(_tilted),
    "any rotation": _whole(lambda p, rng: Rotation.from_quat(rng.normal(size=4)).apply(p)),
    "a single view": _single_view,
    "noise of 0.02 radii": _whole(lambda p, rng: p + rng.normal(0, 0.02, p.shape)),
    "256 points": _few,
}


def scores(model, shapes, condition, has_category=False, up=None):
    """Instance mIoU, and the shares of the shapes that are unknown and of a wrong kind, in percent.

    Strays are not scored. An unknown shape or one of a wrong kind counts, with no part right.
    """
    categories, found = list(shapes.labels.categories.items()), []
    for number, shape in enumerate(shapes.shapes):
        name, parts = categories[shape.category]
        points, rows = CONDITIONS[condition](shape.points, np.random.default_rng(number))
        result = model.segment(points, name if has_category else None, up=up, threads=1)
        counts = metrics.overlaps(shape.codes[rows], result.codes[: len(rows)], parts)
        is_unknown = result.category == "unknown"
        is_wrong = result.category != name and not is_unknown
        found.append((metrics.shape_iou(counts), is_unknown, is_wrong))
    return 100 * np.mean(found, axis=0)


def odd_things(count):
    """Bananas, rings, fruit, stairs and heaps of blocks, of 2,048 points, turned at random."""
    for number in range(count):
        rng = np.random.default_rng(number)
        u, v = rng.random(2048), rng.uniform(0, 2 * np.pi, 2048)
        across = np.column_stack([np.cos(v), np.sin(v), 0 * v])
        if number % 5 == 0:
            middle = np.column_stack([rng.uniform(0.4, 1.2) * (2 * u - 1) ** 2, 0 * u, 3 * u])
            points = middle + across * rng.uniform(0.2, 0.4) * (4 * u * (1 - u))[:, None] ** 0.3
        elif number % 5 == 1:
            tube = rng.uniform(0.1, 0.5) * np.exp(2j * np.pi * u)
            points = across * (1 + tube.real)[:, None] + np.outer(tube.imag, [0, 0, 1])
        elif number % 5 == 2:
            points = _directions(2048, rng) * rng.uniform(0.6, 1, 3)
            points *= 1 + rng.uniform(0, 0.3) * points[:, :1]
        elif number % 5 == 3:
            step, within = np.divmod(u * rng.integers(3, 9), 1)
            rise, run = step + (2 * within).clip(max=1), step + (2 * within - 1).clip(min=0)
            points = np.column_stack([run, 0.7 * rise, v * rng.uniform(0.5, 1)])
        else:
            faces, block = _directions(2048, rng), rng.integers(5, size=2048)
            faces /= abs(faces).max(axis=1)[:, None]
            points = (
                faces * rng.uniform(0.2, 0.6, (5, 3))[block] + rng.normal(0, 0.5, (5, 3))[block]
            )
        yield Rotation.from_quat(rng.normal(size=4)).apply(points)
