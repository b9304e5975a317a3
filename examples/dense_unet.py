"""An ordinary 2D U-Net that labels the parts of ShapeNetPart, from compact images.

python examples/dense_unet.py SHAPENETPART_FOLDER [STEPS]
"""

import sys
import time
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

from gridproj import datasets, metrics
from gridproj.nn import unproject

SIZE = 56


def block(inputs, outputs):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class UNet(nn.Module):
    def __init__(self, categories, classes, widths=(24, 48, 96, 128)):
        super().__init__()
        self.down = nn.ModuleList(map(block, (3, *widths), widths))
        self.up = nn.ModuleList(map(block, map(sum, pairwise(widths)), widths))
        self.category, self.whole = (
            nn.Embedding(categories, widths[-1]),
            nn.Linear(*widths[-1:] * 2),
        )
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x, category):
        skips = []
        for layer in self.down:
            skips.append(x := layer(F.max_pool2d(x, 2) if skips else x))
        x = x + (self.category(category) + self.whole(x.amax((2, 3))))[..., None, None]
        for layer, skip in zip(self.up[::-1], skips[-2::-1], strict=True):
            x = layer(torch.cat([F.interpolate(x, scale_factor=2), skip], 1))
        return self.head(x)


def point_logits(net, batch, labels):
    """(B, N, classes), among the parts of each shape's category."""
    parts = torch.from_numpy(labels.parts)[batch["category"]]
    is_own = (parts[..., None] == torch.arange(len(labels.names))).any(1)
    images = batch["image"].contiguous(memory_format=torch.channels_last)
    logits = unproject(net(images, batch["category"]), batch["idx"])
    return logits.masked_fill(~is_own[:, None], -1e4)


def train(images, labels, steps):
    net = UNet(len(labels.categories), len(labels.names))
    optimizer = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 8e-3, total_steps=steps, pct_start=0.1
    )
    order = torch.utils.data.RandomSampler(images, num_samples=8 * steps)
    for batch in DataLoader(images, 8, sampler=order, collate_fn=datasets.collate):
        optimizer.zero_grad()
        logits = point_logits(net, batch, labels)
        F.cross_entropy(logits.flatten(0, 1), batch["labels"].flatten()).backward()
        optimizer.step()
        schedule.step()
    return net.eval()


@torch.no_grad()
def instance_miou(net, images, labels):
    ious = []
    for batch in DataLoader(images, 8, collate_fn=datasets.collate):
        guesses = point_logits(net, batch, labels).argmax(2)
        for truth, guess, category in zip(batch["labels"], guesses, batch["category"], strict=True):
            parts = labels.parts[category]
            ious.append(metrics.shape_iou(metrics.overlaps(truth, guess, parts[parts >= 0])))
    return 100 * sum(ious) / len(ious)


if __name__ == "__main__":
    folder, steps = sys.argv[1], int((*sys.argv, 1500)[2])
    shapes, val = (datasets.load_shapes(folder, split) for split in ("train", "val"))
    stretching, start = datasets.Augmentation(stretch=0.15), time.monotonic()
    net = train(
        datasets.ProjectedShapes(shapes, augmentation=stretching, size=SIZE), shapes.labels, steps
    )
    score = instance_miou(net, datasets.ProjectedShapes(val, size=SIZE), shapes.labels)
    print(f"{score:.1f} instance mIoU on val, after {time.monotonic() - start:.0f} s")
