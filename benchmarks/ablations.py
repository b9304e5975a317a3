"""The paper's Tables 2, 3, 5, 6 and 7 on val, each from one epoch on one thread.

    python benchmarks/ablations.py SHAPENETPART_FOLDER

It takes about half an hour, and goes on where it stopped.
"""

import sys
from pathlib import Path

from gridproj.training import train

BUDGET = ["training.epochs=1", "training.threads=1", "training.validations=1"]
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
}

if __name__ == "__main__":
    print("| recipe | change | instance mIoU | class mIoU |\n|---|---|---|---|")
    for recipe, changes in RUNS.items():
        for i, change in enumerate(changes):
            folder = Path("build/benchmarks/ablations", f"{recipe}-{i}")
            val = train(recipe, sys.argv[1], folder, settings=BUDGET + change).facts["val"]
            scores = f"{val['instance_miou']:.1f} | {val['class_miou']:.1f}"
            print(f"| {recipe} | {' '.join(change) or 'none'} | {scores} |", flush=True)
