"""Superpoints from pgeof and pycut-pursuit, with Superpoint Transformer's settings.

Those need NumPy 1 and one is under the GPL, so this runs as a script in an environment of its own:

    python cut_pursuit.py IN.npz FEATURE_NEIGHBOURS STRENGTH OUT.npz

IN.npz has `points`. With `features` for each point, and their `voxel` and `spatial` weight, the
partition works on those in place of pgeof's.
"""

import os
import sys
import time

import numpy as np
import pgeof
from pycut_pursuit.cp_d0_dist import cp_d0_dist

VOXEL, LINKS, SPATIAL, LEAST_SIZE = 0.1, 10, 0.1, 10


def superpoints(k, strength, points, features=None, voxel=VOXEL, spatial=SPATIAL):
    clock = [time.perf_counter()]
    points = points - points.min(axis=0)
    cells = (points / voxel).astype(np.int64)
    _, owner, sizes = np.unique(
        np.ravel_multi_index(cells.T, cells.max(axis=0) + 1),
        return_inverse=True,
        return_counts=True,
    )
    xyz = np.stack([np.bincount(owner, axis) / sizes for axis in points.T], 1).astype(np.float32)
    clock.append(time.perf_counter())

    n = len(xyz)
    nearest, squares = pgeof.knn_search(xyz, xyz, k + 1)
    starts = np.arange(n + 1, dtype=np.uint32) * (k + 1)
    if features is None:
        features = pgeof.compute_features(xyz, nearest.ravel(), starts)[:, :4]
    else:
        features = np.float32([np.bincount(owner, column) / sizes for column in features.T]).T
    clock.append(time.perf_counter())

    a, b = np.repeat(np.arange(n), LINKS), nearest[:, 1 : LINKS + 1].ravel()
    pairs, first = np.unique(np.minimum(a, b) * n + np.maximum(a, b), return_index=True)
    lengths = np.sqrt(squares[:, 1 : LINKS + 1].ravel()[first])
    ids = cp_d0_dist(
        3 + features.shape[1],
        np.asfortranarray(np.hstack([xyz - xyz.mean(axis=0), features]).T),
        np.searchsorted(pairs // n, np.arange(n + 1)).astype(np.uint32),
        (pairs % n).astype(np.uint32),
        edge_weights=(strength / (1 + lengths / lengths.mean())).astype(np.float32),
        vert_weights=sizes.astype(np.float32),
        coor_weights=np.float32([spatial**2] * 3 + [1] * features.shape[1]),
        min_comp_weight=LEAST_SIZE,
        cp_dif_tol=1e-2,
        cp_it_max=15,
        split_damp_ratio=0.7,
        verbose=False,
        max_num_threads=1,
    )[0][owner]
    return ids, np.diff([*clock, time.perf_counter()])


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # pgeof has no setting for its threads
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    ids, seconds = superpoints(int(sys.argv[2]), float(sys.argv[3]), **np.load(sys.argv[1]))
    np.savez(sys.argv[4], ids=ids, seconds=seconds)
