"""Awkward clouds that every stage must cope with."""

import numpy as np

from gridproj import shapes

MAP_ORIGIN = np.array([6e5, 5e6, 0])


def chair(n=2048, seed=0):
    return shapes.chair(n, seed)[0].astype(np.float64)


def lattice(n, axes=3):
    side = int(np.ceil(n ** (1 / axes)))
    points = np.zeros((n, 3))
    points[:, :axes] = np.stack(np.unravel_index(np.arange(n), (side,) * axes), axis=1)
    return points


def sphere(n):
    points = np.random.default_rng(0).normal(size=(n, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def whole_sphere(n):
    """Exactly cospherical: the whole-numbered points of one sphere, repeated."""
    grid = np.stack(np.meshgrid(*[np.arange(-30, 31)] * 3), axis=-1).reshape(-1, 3)
    return np.resize(grid[(grid**2).sum(axis=1) == 875], (n, 3)).astype(np.float64)


def with_outlier(points, far=1e8):
    return np.vstack([[far, -far, far], points[1:]])


def islands(n, count=2, apart=1e7):
    offsets = np.random.default_rng(1).normal(size=(count, 3)) * apart
    return chair(n) + offsets[np.arange(n) % count]


def _random(n, columns):
    return np.random.default_rng(0).random((n, columns))


AWKWARD = {
    "identical": lambda n: np.full((n, 3), 7.0),
    "origin": lambda n: np.zeros((n, 3)),
    "duplicated": lambda n: np.resize(chair(1 + n // 3), (n, 3)),
    "collinear": lambda n: np.arange(n)[:, None] * [1.0, 2.0, 3.0],
    "nearly collinear": lambda n: _random(n, 1) * [0.1, 0.7, 0.3],
    "coplanar": lambda n: _random(n, 3) * [1, 1, 0],
    "nearly coplanar": lambda n: _random(n, 2) @ [[0.3, 0.1, 0.7], [0.9, -0.2, 0.4]],
    "circle": lambda n: np.stack([np.cos(np.arange(n)), np.sin(np.arange(n)), np.zeros(n)], 1),
    "cospherical": sphere,
    "exactly cospherical": whole_sphere,
    "lattice": lattice,
    "flat lattice": lambda n: lattice(n, 2),
    "lattice on a map": lambda n: lattice(n) * 0.01 + MAP_ORIGIN,
    "outlier": lambda n: with_outlier(chair(n)),
    "islands": islands,
    "every scale": lambda n: sphere(n) * np.logspace(-9, 9, n)[:, None],
    "tiny": lambda n: chair(n) * 1e-9,
    "huge": lambda n: chair(n) * 1e9,
    "denormal": lambda n: chair(n) * 1e-315,
    "largest doubles": lambda n: chair(n) * 1.7e308,
}
