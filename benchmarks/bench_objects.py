"""Part labels for objects as they are really scanned."""

import dataclasses

import h5py
import inputs
import numpy as np
from conditions import CONDITIONS, odd_things, scores
from housings import write_housings

import gridproj
from gridproj import datasets
from gridproj.training import train

needs_data = inputs.needs(inputs.SHAPENETPART, "GRIDPROJ_SHAPENETPART")


@needs_data
def bench_conditions(report):
    model = gridproj.load_model("shapenet-parts", "cpu")
    val = datasets.load_shapes(inputs.SHAPENETPART, "val")
    rows = [["", "nothing given", "unknown", "wrong kind", "category given"]]
    for name in CONDITIONS:
        figures = *scores(model, val, name), scores(model, val, name, has_category=True)[0]
        rows.append([name, *(f"{each:.1f}" for each in figures)])
    given = scores(model, val, "clean", has_category=True, up="y")[0]
    report(f"Instance mIoU on val; clean with the category and up given has {given:.1f}", rows)


def bench_things_of_no_category(report):
    model = gridproj.load_model("shapenet-parts", "cpu")
    flagged = [model.segment(points).category == "unknown" for points in odd_things(300)]
    kinds = "bananas", "rings", "fruit", "stairs", "heaps of blocks"
    shares = 100 * np.reshape(flagged, (-1, len(kinds))).mean(axis=0)
    rows = [[*kinds, "all"], [f"{each:.0f}" for each in (*shares, shares.mean())]]
    report("Generated things that are called unknown, percent", rows)


@needs_data
def bench_categories_left_out(report, tmp_path):
    """The recogniser alone, for five minutes."""
    shapes = datasets.load_shapes(inputs.SHAPENETPART, "train")
    names, left_out = list(shapes.labels.categories), ("airplane", "guitar", "mug")
    kept = [shape for shape in shapes.shapes if names[shape.category] not in left_out]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["data"] = [np.resize(shape.points, (2048, 3)) for shape in kept]
        file["pid"] = [np.resize(shape.codes, 2048) for shape in kept]
        file["label"] = [[shape.category] for shape in kept]
    (tmp_path / "train_hdf5_file_list.txt").write_text("a.h5")
    settings = ["loss.parts=0", "training.minutes=5", "training.threads=1", "training.rate=3e-3"]
    model = train("shapenet-parts", tmp_path, tmp_path / "run", settings=settings)
    doubts = {name: [] for name in (*left_out, "the other 13")}
    for shape in datasets.load_shapes(inputs.SHAPENETPART, "val").shapes:
        own = doubts.get(names[shape.category], doubts["the other 13"])
        own.append(model.segment(shape.points, threads=1).category_probability)
    rows = [["probability below", *doubts]]
    for limit in model.settings.recogniser.unknown_below, np.quantile(doubts["the other 13"], 0.03):
        shares = (100 * np.mean(np.less(own, limit)) for own in doubts.values())
        rows.append([f"{limit:.2f}", *(f"{share:.0f}" for share in shares)])
    report("val shapes that are called unknown, percent", rows)


def bench_housings(report, tmp_path):
    write_housings(tmp_path / "data/train", range(50))
    write_housings(tmp_path / "data/val", range(100, 110))
    settings = ["training.minutes=2", "training.threads=1", "training.validations=1"]
    found = train("parts", tmp_path / "data", tmp_path / "run", settings=settings)
    ious = found.facts["val"]["by_part"]
    rows = [["body", "bolts", "sticker"], [f"{each:.1f}" for each in ious.values()]]
    report("IoU on housings of 20,000 points, after two minutes on 50, one thread", rows)


@needs_data
def bench_fine_tuning_on_chairs(report, tmp_path):
    val = datasets.load_shapes(inputs.SHAPENETPART, "val")
    chairs = [each for each in val.shapes if each.category == val.labels.category("chair")]
    held_out = dataclasses.replace(val, shapes=chairs[50:])
    base = scores(gridproj.load_model("shapenet-parts", "cpu"), held_out, "clean", True, "y")[0]
    rows = [["up", "before", "after one epoch", "after a minute"]]
    for up, turned in ("y", "clean"), ("z", "z up"):
        for number, shape in enumerate(chairs):
            folder = tmp_path / up / ("train" if number < 50 else "val")
            folder.mkdir(parents=True, exist_ok=True)
            points = CONDITIONS[turned](shape.points, None)[0]
            cloud = gridproj.PointCloud(points, {"classification": shape.codes})
            gridproj.write(folder / f"{number}.ply", cloud)
        rows.append([up, f"{base:.1f}"])
        for budget in "training.epochs=1", "training.minutes=1":
            settings = [budget, "training.threads=1", "training.validations=1"]
            options = {"settings": settings, "start_from": "shapenet-parts", "overwrite": True}
            model = train("parts", tmp_path / up, tmp_path / "run", **options)
            rows[-1].append(f"{model.facts['val']['score']:.1f}")
    report("Instance mIoU on val's other chairs, with fine-tuning on 50 of them", rows)
