from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

def runnable_builds() -> list[str]: ...
def parallel_for(count: int, task: Callable[[int], object], threads: int) -> None: ...
def delaunay_edges(points: NDArray[Any]) -> NDArray[np.int32]: ...
def nearest(references: NDArray[Any], queries: NDArray[Any], threads: int) -> NDArray[np.int32]: ...
def embed(
    points: NDArray[Any],
    clusters: Sequence[int],
    grid: Sequence[int],
    is_compact: bool,
    alpha: float,
    distance: int,
    seed: int,
    threads: int,
) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...
def time_stages(call: Callable[[], object]) -> tuple[float, float]: ...
def cluster_cap(size: int, k: int, alpha: float) -> int: ...
def balanced_kmeans(
    points: NDArray[Any], k: int, alpha: float, iterations: int, seed: int, threads: int
) -> NDArray[np.int32]: ...
def shortest_paths(
    offsets: NDArray[Any], targets: NDArray[Any], weights: NDArray[Any]
) -> NDArray[np.float64]: ...
def discretize(points: NDArray[Any], grid: int) -> NDArray[np.int32]: ...
def kamada_kawai_dense(matrix: NDArray[Any], sweeps: int, seed: int) -> NDArray[np.float64]: ...
def kamada_kawai_sparse(
    offsets: NDArray[Any], targets: NDArray[Any], weights: NDArray[Any], sweeps: int, seed: int
) -> NDArray[np.float64]: ...
def parse_rows(
    data: bytes, start: int, max_rows: int, delimiter: str, spans: bool
) -> tuple[
    NDArray[np.float64],
    NDArray[np.uint8],
    NDArray[np.int64],
    NDArray[np.int64],
    NDArray[np.int64],
    int,
    int,
]: ...
def k_nearest(
    references: NDArray[Any], queries: NDArray[Any], k: int, threads: int
) -> NDArray[np.int32]: ...
def plan_blocks(
    points: NDArray[Any], size: int, threads: int
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]: ...
def point_spacing(points: NDArray[Any], seed: int, threads: int) -> float: ...
def voxelize(
    points: NDArray[Any], sides: Sequence[float], threads: int
) -> tuple[NDArray[np.int32], NDArray[np.float64], NDArray[np.int32]]: ...
def lowest_points(points: NDArray[Any], side: float) -> NDArray[np.int32]: ...
def side_by_side(tables: Sequence[NDArray[Any]]) -> NDArray[np.float32]: ...
def voxel_members(
    points: NDArray[Any], of_point: NDArray[Any], size: int, by_height: bool, threads: int
) -> NDArray[np.int32]: ...
def describe_neighbourhoods(
    points: NDArray[Any], k: int, threads: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]: ...
def describe_level(
    points: NDArray[Any], side: float, k: int, threads: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]: ...
def describe_surfaces(
    points: NDArray[Any], k: int, threads: int
) -> tuple[NDArray[np.int32], NDArray[np.float32], NDArray[np.float32]]: ...
def describe_placements(
    points: NDArray[Any],
    coarse: NDArray[Any],
    coarse_rows: NDArray[Any],
    fine: NDArray[Any],
    fine_rows: NDArray[Any],
) -> NDArray[np.float32]: ...
def column_heights(
    points: NDArray[Any], width: float, unit: float, threads: int
) -> NDArray[np.float32]: ...
def height_above_ground(points: NDArray[Any], side: float, threads: int) -> NDArray[np.float32]: ...
def group_max(
    table: NDArray[Any], groups: NDArray[Any], with_winners: bool, threads: int
) -> tuple[NDArray[np.float32], NDArray[np.int32]]: ...
def group_max_backward(
    gradient: NDArray[Any], winners: NDArray[Any], rows: int
) -> NDArray[np.float32]: ...
def describe_blocks(
    points: NDArray[Any], pixels: NDArray[Any], side: int, patch: int
) -> dict[str, NDArray[Any]]: ...
def partition(
    centres: NDArray[Any],
    sizes: NDArray[Any],
    neighbours: NDArray[Any],
    tables: Sequence[NDArray[Any]],
    spatial: float,
    count: int,
    threads: int,
) -> NDArray[np.int32]: ...
def superpoint_graph(
    centres: NDArray[Any],
    sizes: NDArray[Any],
    neighbours: NDArray[Any],
    ids: NDArray[Any],
    count: int,
    samples: int,
    floor: float,
    seed: int,
    threads: int,
) -> tuple[NDArray[Any], ...]: ...
def triangle_heights(corners: NDArray[Any], places: NDArray[Any]) -> NDArray[np.float64]: ...
def fill_holes(mask: NDArray[np.bool_]) -> NDArray[np.bool_]: ...
