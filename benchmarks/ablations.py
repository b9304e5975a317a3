"""The papers' ablations on validation data, each with a short, equal budget on one thread.

    python benchmarks/ablations.py parts SHAPENETPART_FOLDER
    python benchmarks/ablations.py indoor INDOOR_FOLDER
    python benchmarks/ablations.py aerial DATA_FOLDER

The indoor one takes over an hour, and the others half of one. Each resumes where it stopped.
"""

import statistics
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

from gridproj.training import train


class Study(NamedTuple):
    recipe: str
    settings: list[str]
    """What all of its runs share."""
    changes: list[list[str]]
    seeds: int
    scores: tuple[str, str] = "miou", "accuracy"


PARTS_BUDGET = ["training.epochs=1", "projection.distance=delaunay"]
PARTS_SCORES = "instance_miou", "class_miou"
PLAIN_U_NET = [
    *("network.finer=false", "network.point_head=false", "recogniser.any_pose=false"),
    *("recogniser.views=1", "recogniser.clutter=0", "recogniser.unknown_below=0"),
    *("sampling.scanned=0", "sampling.early_share=0.7", "training.rate=3e-3"),
    *("augmentation.rotate=5", "augmentation.tilt=0"),
]
PROJECTIONS = [
    [],
    ["training.seed=1"],
    ["projection.shuffle=true"],
    *([f"projection.distance={name}"] for name in ("hops", "knn", "euclidean")),
    *([f"projection.grid=[{side},{side}]"] for side in (10, 24)),
    *([f"projection.clusters=[{k}]"] for k in (64, 128)),
]
U_NETS = [
    [],
    ["projection.shuffle=true"],
    *([f"network.kernels=[{k}]"] for k in (1, 3)),
    *([f"network.kernels=[{k}]", "network.skips=false"] for k in (1, 3)),
]
INDOOR_BUDGET = [
    *("data.ignore=[0]", "inputs.voxel=0.06", "crops.by_size=0"),
    *("training.epochs=3", "training.minutes=1000", "training.batch=4"),
]
THE_PAPERS_MUGNET = ["network.kind=mugnet", "network.depth=4", "network.fusions=1"]
MUGNETS = [
    [],
    ["network.kind=pyramid"],
    ["network.fusions=0"],
    ["network.fusions=0", "network.depth=14"],
    ["network.depth=14"],
    ["network.fusions=2"],
    ["partition.learned=false"],
    ["network.point_head=false"],
]
WITH_SUPERPOINTS = ["network.kind=mugnet", "partition.share=0.08"]
STUDIES = {
    "parts": [
        Study("shapenet-parts", PARTS_BUDGET + PLAIN_U_NET, PROJECTIONS, 1, PARTS_SCORES),
        Study("shapenet-paper", PARTS_BUDGET, U_NETS, 1, PARTS_SCORES),
    ],
    "indoor": [Study("scans", INDOOR_BUDGET + THE_PAPERS_MUGNET, MUGNETS, 3)],
    "aerial": [Study("aerial-lidar", ["training.epochs=1.5"], [[], WITH_SUPERPOINTS], 2)],
}


def trained(study, change, seed, data):
    """Train once, and return the two scores and the minutes that it took."""
    own = [f"training.seed={seed}", "training.threads=1", "training.validations=1"]
    settings = study.settings + own + change
    name = f"{study.recipe}-{zlib.crc32(' '.join(settings).encode()):08x}"
    folder = Path("build/benchmarks/ablations", name)
    facts = train(study.recipe, data, folder, settings=settings).facts
    return *(facts["val"][score] for score in study.scores), facts["minutes"]


def mean_and_deviation(values):
    deviation = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{deviation}"


if __name__ == "__main__":
    kind, data = sys.argv[1:]
    for study in STUDIES[kind]:
        print(f"\n| {study.recipe} | {' | '.join(study.scores)} | minutes | by seed |")
        print("|---" * 5 + "|")
        for change in study.changes:
            runs = [trained(study, change, seed, data) for seed in range(study.seeds)]
            figures = " | ".join(map(mean_and_deviation, zip(*runs, strict=True)))
            seeds = ", ".join(f"{score:.1f}" for score, *_ in runs)
            print(f"| {' '.join(change) or 'no change'} | {figures} | {seeds} |", flush=True)
