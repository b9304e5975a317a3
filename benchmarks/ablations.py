"""The papers' ablations on val, each from a short, equal budget on one thread.

    python benchmarks/ablations.py parts SHAPENETPART_FOLDER
    python benchmarks/ablations.py street STREET_FOLDER
    python benchmarks/ablations.py aerial DATA_FOLDER

Each takes about half an hour, and goes on where it stopped.
"""

import sys
from pathlib import Path

from gridproj.training import train

BUDGETS = {
    "parts": ["training.epochs=1", "projection.distance=delaunay"],
    "street": ["training.epochs=8", "crops.points=24000"],
    "aerial": ["training.epochs=1.5"],
}
PLAIN = {
    "shapenet-parts": [
        *("network.finer=false", "network.point_head=false", "recogniser.any_pose=false"),
        *("recogniser.views=1", "recogniser.clutter=0", "recogniser.unknown_below=0"),
        *("sampling.scanned=0", "sampling.early_share=0.7", "training.rate=3e-3"),
        *("augmentation.rotate=5", "augmentation.tilt=0"),
    ]
}
SCORES = {"parts": ["instance_miou", "class_miou"], "street": ["miou", "accuracy"]}
SCORES["aerial"] = SCORES["street"]
KINDS = {"street-lidar": "street", "aerial-lidar": "aerial"}
RUNS = {
    "shapenet-parts": [
        [],
        ["training.seed=1"],
        ["projection.shuffle=true"],
        *([f"projection.distance={name}"] for name in ("hops", "knn", "euclidean")),
        *([f"projection.grid=[{side},{side}]"] for side in (10, 24)),
        *([f"projection.clusters=[{k}]"] for k in (64, 128)),
    ],
    "shapenet-paper": [
        [],
        ["projection.shuffle=true"],
        *([f"network.kernels=[{k}]"] for k in (1, 3)),
        *([f"network.kernels=[{k}]", "network.skips=false"] for k in (1, 3)),
    ],
    "aerial-lidar": [
        [*network, f"training.seed={seed}"]
        for network in ([], ["network.kind=mugnet", "partition.share=0.08"])
        for seed in (0, 1)
    ],
    "street-lidar": [
        [],
        ["training.seed=1"],
        *(["network.fusions=0", f"network.depth={depth}"] for depth in (7, 14)),
        ["network.fusions=2"],
        ["network.depth=14"],
        ["partition.learned=false"],
        ["network.point_head=false"],
        ["partition.learned=false", "network.point_head=false"],
    ],
}

if __name__ == "__main__":
    kind, data = sys.argv[1:]
    budget = [*BUDGETS[kind], "training.threads=1", "training.validations=1"]
    print(f"| recipe | change | {' | '.join(SCORES[kind])} |\n|---|---|---|---|")
    for recipe, changes in RUNS.items():
        for i, change in enumerate(changes if KINDS.get(recipe, "parts") == kind else []):
            folder = Path("build/benchmarks/ablations", f"{recipe}-{i}")
            settings = budget + PLAIN.get(recipe, []) + change
            val = train(recipe, data, folder, settings=settings).facts["val"]
            scores = " | ".join(f"{val[name]:.1f}" for name in SCORES[kind])
            print(f"| {recipe} | {' '.join(change) or 'none'} | {scores} |", flush=True)
