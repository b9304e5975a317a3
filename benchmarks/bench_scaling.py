"""Time and memory of the projection against the number of points."""

import sys
from functools import partial

import inputs
import numpy as np
import pytest
from matplotlib.figure import Figure
from memory import measured

import gridproj

ours = partial(gridproj.project, threads=1)


def bench_a_million_points(race, report):
    clouds, scan = inputs.objects(256), inputs.million_points()
    calls = {
        "shapes of 2,048 points, 1 thread": lambda: [ours(points)[1] for points in clouds],
        "a million LiDAR points, 1 thread": lambda: ours(scan),
        "a million LiDAR points, 2 threads": lambda: gridproj.project(scan, threads=2),
    }
    sizes = clouds.size // 3, len(scan), len(scan)
    ns = 1e9 * np.array(list(race(calls, 5).values())) / sizes
    rows = [[name, f"{t:.0f}", f"{t / ns[0]:.2f}"] for name, t in zip(calls, ns, strict=True)]
    report("Time for each point", [["", "ns", "ratio"], *rows])


def bench_time_against_n(race, report):
    sizes = [1000, 3000, 10**4, 3 * 10**4, 10**5, 3 * 10**5, 10**6, 3 * 10**6, 10**7]
    trees = {
        "L = 2": {n: (round(n ** (1 / 2)),) for n in sizes if n <= 10**6},
        "L = 3": {n: (round(n ** (1 / 3)),) * 2 for n in sizes},
        "default": dict.fromkeys(sizes),
    }
    clouds = {n: inputs.terrain(n) for n in sizes}
    calls = {
        (name, n): partial(ours, clouds[n], clusters=clusters)
        for name, tree in trees.items()
        for n, clusters in tree.items()
    }
    seconds = race(calls, 3)
    figure = Figure((6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="points", ylabel="seconds, one thread")
    rows = [["", "1,000 points, ms", "a million, s", "10 million, s", "fitted exponent"]]
    for name, tree in trees.items():
        times = {n: seconds[name, n] for n in tree}
        exponent = np.polyfit(np.log(list(tree)), np.log(list(times.values())), 1)[0]
        axes.loglog(list(tree), list(times.values()), "o-", label=f"{name}: $n^{{{exponent:.2f}}}$")
        large = (f"{times[n]:.2f}" if n in times else "" for n in (10**6, 10**7))
        rows.append([name, f"{1e3 * times[1000]:.2f}", *large, f"{exponent:.2f}"])
    axes.legend()
    axes.grid(alpha=0.3)
    figure.savefig(inputs.OUTPUT / "scaling.png", dpi=110)
    report("Time against n on generated terrain; plot in build/benchmarks/scaling.png", rows)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def bench_memory(report, tmp_path):
    rows = [["points", "pixels a point", "peak bytes a point beyond the output"]]
    for points in inputs.terrain(20_001), inputs.million_points(), inputs.terrain(10**7):
        np.save(tmp_path / "points.npy", points)
        setup = (
            f"points = numpy.load({str(tmp_path / 'points.npy')!r}); gridproj.project(points[:100])"
        )
        peak = measured(setup, "gridproj.project(points)").added
        img, idx = gridproj.project(points)
        pixels, extra = img.size / 3 / len(points), (peak - img.nbytes - idx.nbytes) / len(points)
        rows.append([f"{len(points):,}", f"{pixels:.1f}", f"{extra:.0f}"])
    report("Image size and memory, all cores", rows)
