"""What the layout is worth to the dense U-Net of examples/dense_unet.py, on one thread.

    python benchmarks/layouts.py SHAPENETPART_FOLDER

The paper's method takes most of a second for a shape, so every layout is made once, for a part of
the data, and kept. It takes about half an hour.
"""

import sys
import time
from pathlib import Path

import numpy as np
import peers
import torch
from inputs import OUTPUT

import gridproj
from gridproj import datasets, metrics
from gridproj.features.samples import normalised, sample_rows

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import dense_unet
from dense_unet import SIZE

SHAPES, STEPS = {"train": 800, "val": 300}, 400


def hilbert_keys(cells, bits):
    """Places along the curve of (n, axes) whole numbers, by Skilling's transposition."""
    axes = list(cells.T.astype(np.int64))
    for bit in 1 << np.arange(bits - 1, 0, -1):
        for i in range(len(axes)):
            is_set = (axes[i] & bit) > 0
            exchanged = np.where(is_set, 0, (axes[0] ^ axes[i]) & (bit - 1))
            axes[i] = axes[i] ^ exchanged
            axes[0] = axes[0] ^ np.where(is_set, bit - 1, exchanged)
    axes = np.bitwise_xor.accumulate(axes)
    flips = [np.where(axes[-1] & bit, bit - 1, 0) for bit in 1 << np.arange(1, bits)]
    axes ^= np.bitwise_xor.reduce(flips)
    digits = [axis >> bit & 1 for bit in range(bits - 1, -1, -1) for axis in axes]
    return np.transpose(digits) @ (1 << np.arange(len(digits))[::-1])


def along_hilbert_curves(points):
    """The points in their order on a curve through space, to cells in theirs through the image."""
    cells = np.indices((SIZE, SIZE)).reshape(2, -1).T
    cells = cells[hilbert_keys(cells, 6).argsort()]
    return cells[hilbert_keys((points + 1) * 511.5, 10).argsort().argsort()]


def at_random(points):
    cells = np.random.default_rng(points[0].view(np.uint32)).permutation(SIZE * SIZE)[: len(points)]
    return np.column_stack(np.divmod(cells, SIZE))


LAYOUTS = {
    "gridproj": lambda points: gridproj.embed(points, size=SIZE, threads=1).idx,
    "the paper's method": lambda points: peers.Peer(peers.draw_as_the_paper).embed(
        points.astype(float), (40,), (7, 8)
    ),
    "Hilbert curves": along_hilbert_curves,
    "random cells": at_random,
}


class Images:
    def __init__(self, items, is_stretched):
        self.items, self.is_stretched = items, is_stretched

    def __len__(self):
        return len(self.items)

    def __getitem__(self, i):
        item, stretch = self.items[i], 0.15 * self.is_stretched * (2 * torch.rand(3).numpy() - 1)
        image = gridproj.rasterize(item["points"] * (1 + stretch), item["idx"], (SIZE, SIZE))
        return item | {"image": image.transpose(2, 0, 1)}


def some_of(shapes, count):
    rng, items = np.random.default_rng(0), []
    for number in rng.permutation(len(shapes.shapes))[:count]:
        points, codes, category = shapes.shapes[number]
        rows = sample_rows(points, 2048, rng)
        own = {"points": normalised(points[rows]), "labels": shapes.labels.classes_of(codes[rows])}
        items.append(own | {"category": np.array(category)})
    return items


def laid_out(items, name, split):
    """With the milliseconds that a shape took."""
    if not (path := OUTPUT / f"layout-{name}-{split}-{len(items)}.npz").exists():
        start, idx = time.process_time(), [LAYOUTS[name](item["points"]) for item in items]
        np.savez(path, idx=idx, ms=1e3 * (time.process_time() - start) / len(items))
    with np.load(path) as kept:
        return [item | {"idx": idx} for item, idx in zip(items, kept["idx"], strict=True)], kept[
            "ms"
        ]


if __name__ == "__main__":
    torch.set_num_threads(1)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    sets = {split: datasets.load_shapes(sys.argv[1], split) for split in SHAPES}
    items, labels = (
        {split: some_of(sets[split], n) for split, n in SHAPES.items()},
        sets["val"].labels,
    )
    print(
        "| layout | ms to lay out | recall | mIoU, two seeds | shapes a second |\n"
        "|---|---|---|---|---|"
    )
    for name in LAYOUTS:
        (train, ms), (val, _) = (laid_out(items[split], name, split) for split in SHAPES)
        recall = np.mean([metrics.neighbour_recall(each["points"], each["idx"]) for each in val])
        scores, start = [], time.process_time()
        for seed in 0, 1:
            torch.manual_seed(seed)
            net = dense_unet.train(Images(train, True), labels, STEPS)
            scores.append(f"{dense_unet.instance_miou(net, Images(val, False), labels):.1f}")
        speed = 2 * 8 * STEPS / (time.process_time() - start)
        print(
            f"| {name} | {ms:.1f} | {recall:.3f} | {', '.join(scores)} | {speed:.0f} |", flush=True
        )
