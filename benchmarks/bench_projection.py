"""The projection beside its peers."""

import time
from functools import partial

import inputs
import numpy as np
import peers
import s_gd2
from scipy.sparse import csgraph, csr_array
from scipy.spatial import Delaunay
from scipy.spatial.distance import pdist, squareform

import gridproj
from gridproj._core import core
from gridproj.metrics import collision_rate, neighbour_recall
from gridproj.projection.tree import choose_tree

ours = partial(gridproj.project, threads=1)


def each(project, clouds):
    for points in clouds:
        project(points)


def quality(clouds, images):
    pairs = zip(clouds, images, strict=True)
    return np.mean([(neighbour_recall(p, idx), collision_rate(idx)) for p, (_, idx) in pairs], 0)


def bench_table_4(race, report):
    """It takes about half a minute."""
    clouds = inputs.objects(10)
    methods = {
        "the paper's method": peers.Peer(peers.draw_as_the_paper),
        "best assembly of libraries": peers.Peer(peers.draw_with_best_libraries),
        "gridproj": ours,
        'gridproj, distance="delaunay"': partial(ours, distance="delaunay"),
        "gridproj, size=56": partial(ours, size=56),
    }
    # Ours go round more often, since one round is over before the caches are warm.
    rounds = {name: 40 if name.startswith("gridproj") else 1 for name in methods}
    calls = {name: partial(each, methods[name], [*clouds] * rounds[name]) for name in methods}
    totals = {name: seconds / rounds[name] for name, seconds in race(calls, 3).items()}

    rows = [
        ["", "KMeans", "Delaunay", "drawing", "total", "speed", "recall", "collisions"],
        ["as printed in the paper", 65.0, 41.0, 696.5, 802.5, "", "", "8.8e-6"],
    ]
    for name, project in methods.items():
        images, start = [], time.perf_counter()

        def project_all(project=project, images=images):
            images += map(project, clouds)

        if name.startswith("gridproj"):
            stages = core.time_stages(project_all)
        else:
            project.seconds.clear()
            project_all()
            stages = project.seconds["kmeans"], project.seconds["delaunay"]
        shares = np.array(stages) / (time.perf_counter() - start)
        ms = 1e3 * totals[name] / len(clouds) * np.array([*shares, 1 - shares.sum(), 1])
        speed = totals["the paper's method"] / totals[name]
        recall, collisions = quality(clouds, images)
        rows.append([name, *(f"{t:.3g}" for t in ms), f"{speed:.0f}x", f"{recall:.3f}", collisions])
    report("Table 4: milliseconds for a shape of 2,048 points, one thread", rows)


def bench_kinds_of_data(race, report):
    def best(points):
        tree = choose_tree(len(points), None, None, 1.2)
        return peers.Peer(peers.draw_with_best_libraries)(points - points.mean(axis=0), *tree[:2])

    kinds = inputs.kinds()
    seconds = race({kind: partial(each, ours, clouds) for kind, clouds in kinds.items()}, 5)
    rows = [["", "ns a point", "recall", "with Delaunay", "best assembly's", "compact"]]
    for kind, clouds in kinds.items():
        compact = partial(ours, size=round(1.24 * len(clouds[0]) ** 0.5))
        ways = ours, partial(ours, distance="delaunay"), best, compact
        recalls = (f"{quality(clouds, map(project, clouds))[0]:.3f}" for project in ways)
        rows.append([kind, f"{1e9 * seconds[kind] / sum(map(len, clouds)):.0f}", *recalls])
    report("Kinds of data, one thread", rows)


def bench_kamada_kawai(race, report):
    graphs = []
    for cloud in inputs.objects(32):
        points = inputs.crops(np.unique(cloud, axis=0).astype(float), 64, 1)[0]
        edges = gridproj.delaunay_edges(points)
        lengths = peers.edge_lengths(points, edges)
        graphs.append((csr_array((lengths, edges.T), (64, 64)), *edges.T.copy(), lengths))
    methods = {
        "s_gd2": lambda: [s_gd2.layout(*lists, random_seed=0) for _, *lists in graphs],
        "gridproj": lambda: [gridproj.kamada_kawai(graph) for graph, *_ in graphs],
    }
    seconds = race(methods, 15)
    paths = [squareform(csgraph.dijkstra(g, directed=False), checks=False) for g, *_ in graphs]
    stress = {
        name: ((np.array([pdist(xy) for xy in lay_out()]) / paths - 1) ** 2).sum(axis=1) / 2
        for name, lay_out in methods.items()
    }
    rows = [["", "microseconds", "speed", "mean stress", "worst stress over s_gd2's"]]
    for name, total in seconds.items():
        micros, speed = 1e6 * total / len(graphs), seconds["s_gd2"] / total
        mean, worst = stress[name].mean(), (stress[name] / stress["s_gd2"]).max()
        rows.append([name, f"{micros:.0f}", f"{speed:.1f}x", f"{mean:.2f}", f"{worst:.3f}"])
    report("kamada_kawai on Delaunay graphs of 64 points", rows)


def bench_delaunay(race, report):
    clouds = {n: np.random.default_rng(0).random((n, 3)) for n in (64, 2048, 100_000)}
    methods = {"Qhull": Delaunay, "gridproj": gridproj.delaunay_edges}
    repeats = {n: [points] * (100_000 // n) for n, points in clouds.items()}
    calls = {(n, m): partial(each, call, repeats[n]) for n in clouds for m, call in methods.items()}
    seconds = race(calls, 3)
    rows = [[f"{n:,}", *(f"{seconds[n, name] * 10:.2f}" for name in methods)] for n in clouds]
    report("Delaunay in a cube: microseconds a point", [["points", *methods], *rows])


def bench_batch(race, report):
    clouds = inputs.objects(256)
    calls = {
        "project, 1 thread": lambda: [ours(points) for points in clouds],
        "project, 2 threads": lambda: [gridproj.project(points, threads=2) for points in clouds],
        "project_batch, 1 thread": lambda: gridproj.project_batch(clouds, threads=1),
        "project_batch, 2 threads": lambda: gridproj.project_batch(clouds, threads=2),
    }
    seconds = race(calls, 9)
    base = seconds["project_batch, 1 thread"]
    rows = [[name, f"{len(clouds) / t:.0f}", f"{base / t:.2f}x"] for name, t in seconds.items()]
    report("256 shapes, all images kept", [["", "shapes a second", "speed"], *rows])
