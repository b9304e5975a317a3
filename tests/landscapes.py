"""Plain scenes with known LAS classes, made otherwise than those that the models train on."""

import numpy as np

from gridproj import shapes


def field(side, density, seed=0):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-side / 2, side / 2, (round(side**2 * density), 3))
    points[:, 2] = rng.normal(0, 0.02, len(points))
    return points, np.full(len(points), 2)


def flat_roof(width, height, density):
    points, codes = field(width + max(60, width / 2), density)
    is_roof = abs(points[:, :2]).max(axis=1) < width / 2
    points[is_roof, 2] += height
    return points, np.where(is_roof, 6, codes)


def hill(kind, degrees, density):
    points, codes = field(160, density)
    x, y, _ = points.T
    profile = {
        "plane": 0.6 * x + 0.8 * y,
        "ridge": -np.hypot(x, 5),
        "knoll": 30 * np.exp(0.5 - (x * x + y * y) / 1800),
    }
    points[:, 2] += profile[kind] * np.tan(np.radians(degrees))
    return points, codes


def strays(points, count, height, is_clump, seed=0):
    """That far over the highest point, or if negative under the lowest."""
    rng = np.random.default_rng(seed)
    low, high = points.min(axis=0), points.max(axis=0)
    added = rng.uniform(low, high, (count, 3))
    if is_clump:
        added = (low + high) / 2 + rng.normal(0, 0.5, (count, 3))
    base = high[2] if height > 0 else low[2]
    added[:, 2] = base + height + np.sign(height) * abs(rng.normal(0, 0.5, count))
    return added


def power_line(density=10):
    points, codes = field(90, density)
    x = np.arange(-45, 45, 0.4)
    wires = [np.column_stack([x, 0 * x + y, 14 + (x / 30) ** 2]) for y in (-4, 0, 4)]
    return np.vstack([points, *wires]), np.append(codes, np.full(3 * len(x), 14))


def town(n=60_000):
    points, codes = shapes.town(n)
    return points.astype(np.float64), codes
