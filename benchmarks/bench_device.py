"""Both papers' timings of their networks, on CUDA if there is one and else on the CPU."""

import time

import inputs
import numpy as np
import pytest
import torch

import gridproj
from gridproj import ranks, shapes
from gridproj.training import train

DEVICE = ranks.device()
NAME = "the CPU, one thread" if DEVICE == "cpu" else torch.cuda.get_device_name(DEVICE)


def finished(call):
    @torch.inference_mode()
    def run():
        call()
        if DEVICE != "cpu":
            torch.cuda.synchronize()

    run()
    return run


def bench_the_u_nets(race, report):
    clouds = inputs.objects(2 if DEVICE == "cpu" else 32)
    images, idx = (np.stack(each) for each in zip(*gridproj.project_batch(clouds), strict=True))
    paper = gridproj.load_model("shapenet-paper", DEVICE, runtime="torch")
    parts = gridproj.load_model("shapenet-parts", DEVICE)
    images, points = (torch.from_numpy(each).to(DEVICE) for each in (images, clouds))
    idx = torch.from_numpy(idx)
    calls = {
        "the paper's network, dense": lambda: paper.runtime.network.unet(
            images.permute(0, 3, 1, 2)
        ),
        "the paper's network, sparse": lambda: paper.runtime.network.unet.forward_sparse(
            points, idx
        ),
        "the default network, from points to labels": lambda: parts.predict(clouds),
    }
    seconds = race({name: finished(call) for name, call in calls.items()}, 5)
    dense = next(iter(seconds.values()))
    rows = [
        [name, f"{1e3 * t / len(clouds):.2f}", f"{dense / t:.0f}x"] for name, t in seconds.items()
    ]
    report(
        f"In batches of {len(clouds)} on {NAME}; the paper has 18.6 ms",
        [["", "ms a shape", "speed"], *rows],
    )


def bench_mugnet(race, report):
    net = gridproj.load_model("street-lidar", DEVICE, runtime="torch").runtime.network.mugnet
    graphs = {n: [each.to(DEVICE) for each in inputs.graphs(n)] for n in (1, 5, 12, 34, 45)}
    seconds = race({n: finished(lambda g=graph: net(*g)) for n, graph in graphs.items()}, 3)
    rows = [[n, f"{t:.3f}"] for n, t in seconds.items()]
    report(f"MuGNet on {NAME}; the paper has 0.83 s for 45", [["scans", "seconds"], *rows])


@pytest.mark.parametrize("kind", ["patch", "multiscale"])
def bench_training(kind, report, tmp_path):
    for seed in range(32):
        points, parts = shapes.chair(2048, seed)
        gridproj.write(
            tmp_path / f"{seed}.npz", gridproj.PointCloud(points, {"classification": parts})
        )
    batch, clock = 16 if DEVICE == "cpu" else 64, []
    settings = [
        f"network.kind={kind}",
        f"training.batch={batch}",
        "training.minutes=0.2",
        "training.validations=0",
        "sampling.early_share=0",
    ]
    train(
        "parts",
        tmp_path,
        tmp_path / "run",
        settings=settings,
        report=lambda *_: clock.append(time.perf_counter()),
    )
    rate = batch / np.median(np.diff(clock))
    report(
        f"Training on {NAME}, 2,048 points", [["network", "shapes a second"], [kind, f"{rate:.0f}"]]
    )
