"""The projection assembled from other libraries, to be timed beside ours."""

import time
from collections import Counter
from contextlib import contextmanager
from itertools import combinations

import networkx as nx
import numpy as np
import s_gd2
from scipy.optimize import linear_sum_assignment
from scipy.spatial import Delaunay, QhullError
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans


def balanced_kmeans(points, k, alpha=1.2):
    """Algorithm 1, with a cap that lets it end."""
    kmeans = KMeans(k, max_iter=100, n_init=1, random_state=0).fit(points)
    labels, centers = kmeans.labels_, kmeans.cluster_centers_
    mean = len(points) / k
    sizes, between = np.bincount(labels, minlength=k), cdist(centers, centers)
    while sizes[full := sizes.argmax()] > max(np.ceil(mean), alpha * mean):
        spare = np.where(sizes < mean, between[full], np.inf).argmin()
        members = np.flatnonzero(labels == full)
        labels[members[((points[members] - centers[spare]) ** 2).sum(axis=1).argmin()]] = spare
        sizes[full] -= 1
        sizes[spare] += 1
    return labels, centers


def delaunay_edges(points):
    n = len(points)
    if n < 5:
        return np.array(list(combinations(range(n), 2)), int).reshape(-1, 2)
    points = points - points.mean(axis=0)
    try:
        mesh = Delaunay(points)
    except QhullError:
        mesh = None
    if mesh is None or len(mesh.coplanar):  # flat or repeated points
        mesh = Delaunay(points, qhull_options="QJ")
    offsets, targets = mesh.vertex_neighbor_vertices
    edges = np.column_stack([np.repeat(np.arange(n), np.diff(offsets)), targets])
    return edges[edges[:, 0] < edges[:, 1]]


def edge_lengths(points, edges):
    lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    return np.maximum(lengths, 1e-3 * lengths.mean() + 1e-12)


def to_grid(layout, grid):
    """Squared distances from nodes to cells, with the layout scaled to one node a cell."""
    layout = (layout - layout.mean(axis=0)) / (layout.std(axis=0) + 1e-12)
    cells = np.indices((grid, grid)).reshape(2, -1).T
    return cdist(layout * np.sqrt(len(layout) / 12) + (grid - 1) / 2, cells, "sqeuclidean"), cells


def draw_as_the_paper(points, edges, grid):
    """networkx's spring layout, then Algorithm 2."""
    graph = nx.empty_graph(len(points))
    graph.add_edges_from(edges.tolist())
    costs, cells = to_grid(np.array(list(nx.spring_layout(graph, seed=0).values())), grid)
    chosen, taken = [], np.zeros(len(cells))
    for cost in costs:
        chosen.append((cost + taken).argmin())
        taken[chosen[-1]] = np.inf
    return cells[chosen]


def draw_with_best_libraries(points, edges, grid):
    """s_gd2 on edge lengths, then SciPy's optimal assignment."""
    layout = np.zeros((len(points), 2))
    if len(edges):
        ends = edges.T.astype(np.int32)
        layout = s_gd2.layout(*ends, edge_lengths(points, edges), random_seed=0)
    costs, cells = to_grid(layout, grid)
    return cells[linear_sum_assignment(costs)[1]]


class Peer:
    """Called like gridproj.project. `seconds` adds up the time of its stages."""

    def __init__(self, draw):
        self.draw, self.seconds = draw, Counter()

    @contextmanager
    def stage(self, name):
        start = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - start

    def cells(self, points, grid):
        with self.stage("delaunay"):
            edges = delaunay_edges(points)
        return self.draw(points, edges, grid)

    def embed(self, points, clusters, grid):
        if not clusters or len(points) <= clusters[0]:
            return self.cells(points, np.prod(grid))
        with self.stage("kmeans"):
            labels, centers = balanced_kmeans(points, clusters[0])
        idx = self.cells(centers, grid[0])[labels] * np.prod(grid[1:])
        for label in np.unique(labels):
            idx[labels == label] += self.embed(points[labels == label], clusters[1:], grid[1:])
        return idx

    def __call__(self, points, clusters=(32,), grid=(16, 16)):
        idx = self.embed(np.asarray(points, np.float64), clusters, grid)
        img = np.zeros((np.prod(grid), np.prod(grid), 3), points.dtype)
        img[idx[:, 0], idx[:, 1]] = points
        return img, idx
