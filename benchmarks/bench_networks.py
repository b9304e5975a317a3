"""The U-Nets: sparse against dense, and from points to labels."""

from functools import partial

import inputs
import numpy as np
import peers
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional as F
from torch.utils.data import DataLoader

import gridproj
from gridproj import datasets
from gridproj.nn import MultiScaleUNet


def dense(net, img, idx):
    return net(torch.from_numpy(img).permute(2, 0, 1)[None])[0, :, idx[:, 0], idx[:, 1]].T


def bench_sparse_against_dense(race, report):
    torch.manual_seed(0)
    net, labels = MultiScaleUNet(), torch.randint(50, (2048,))
    shapes = [(points, *gridproj.project(points)) for points in inputs.objects(4)]
    ways = {
        "dense": lambda points, img, idx: dense(net, img, idx),
        "sparse": lambda points, img, idx: net.forward_sparse(
            torch.from_numpy(points)[None], torch.from_numpy(idx)[None]
        )[0],
    }

    @torch.inference_mode()
    def forward(way):
        return torch.stack([ways[way](*shape) for shape in shapes])

    def step(way):
        for shape in shapes:
            net.zero_grad()
            F.cross_entropy(ways[way](*shape), labels).backward()

    tasks = {"forward": forward, "forward and backward": step}
    seconds = race({(t, w): lambda t=t, w=w: tasks[t](w) for t in tasks for w in ways}, 5)
    rows = [["", "dense ms", "sparse ms", "speed"]]
    for task in tasks:
        slow, fast = (1e3 * seconds[task, way] / len(shapes) for way in ways)
        rows.append([task, f"{slow:.0f}", f"{fast:.1f}", f"{slow / fast:.0f}x"])
    gap = (forward("dense") - forward("sparse")).abs().max()
    report(f"The paper's network, one thread; outputs differ by at most {gap:.1e}", rows)


def bench_points_to_labels(race, report):
    clouds, recipe = inputs.objects(8), peers.Peer(peers.draw_as_the_paper)
    models = {
        name: gridproj.load_model(name, "cpu") for name in ("shapenet-paper", "shapenet-parts")
    }
    net = gridproj.load_model("shapenet-paper", "cpu", runtime="torch").runtime.network.unet

    @torch.inference_mode()
    def as_the_paper():
        return [dense(net, *recipe(points)).argmax(1) for points in clouds]

    calls = {"the paper's method and dense network": as_the_paper}
    calls |= {
        name: lambda m=m: [m.predict(p, threads=1) for p in clouds] for name, m in models.items()
    }
    predict = partial(models["shapenet-parts"].predict, threads=1)
    kinds = [models["shapenet-parts"].segment(points).nearest_category for points in clouds]
    turned = clouds @ Rotation.random(len(clouds), 0).as_matrix()
    calls["shapenet-parts, category and up given"] = lambda: [
        predict(points, kind, up="y") for points, kind in zip(clouds, kinds, strict=True)
    ]
    calls["shapenet-parts, turned at random"] = lambda: [*map(predict, turned)]
    calls["shapenet-parts, as a list"] = lambda: predict(clouds)
    seconds = race(calls, 5)
    base = next(iter(seconds.values()))
    rows = [
        [name, f"{1e3 * t / len(clouds):.1f}", f"{base / t:.0f}x"] for name, t in seconds.items()
    ]
    report("From 2,048 points to labels, one thread", [["", "ms", "speed"], *rows])


def bench_other_sizes_and_the_loader(race, report):
    model = gridproj.load_model("shapenet-parts", "cpu")
    clouds = {n: gridproj.shapes.chair(n)[0] for n in (500, 100_000, 1_000_000)}
    shapes = [datasets.Shape(points, np.full(2048, 12), 4) for points in inputs.objects(128)]
    shapes, turning = datasets.ShapeSet(shapes, model.labels), datasets.Augmentation(rotate=180)
    calls = {
        f"predict, {n:,} points": lambda p=p: model.predict(p, threads=1) for n, p in clouds.items()
    }
    for size in None, 56:
        images = datasets.ProjectedShapes(shapes, augmentation=turning, size=size)
        loader = DataLoader(images, 8, collate_fn=datasets.collate)
        calls[f"DataLoader, no workers, 128 images with masks, size={size}"] = partial(all, loader)
    rows = [[name, f"{1e3 * t:.1f}"] for name, t in race(calls, 3).items()]
    report("Other ways in, one thread", [["", "ms"], *rows])
