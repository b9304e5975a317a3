"""The indoor model on a depth camera's views and on whole rooms, and its speed."""

import inputs
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from variations import moved, scores, with_low_noise, without

import gridproj

S3DIS_CODES = {"ceiling": 0, "floor": 1, "wall": 2}
needs_views = inputs.needs(inputs.INDOOR, "GRIDPROJ_DATA")


@pytest.fixture(scope="module")
def model():
    return gridproj.load_model("indoor", "cpu")


@pytest.fixture(scope="module")
def views():
    return [gridproj.read(path) for path in sorted(inputs.INDOOR.glob("val/*.laz"))]


@needs_views
def bench_views(model, views, report):
    changes = {
        "as they are": lambda view: view,
        "no colour": without("red", "green", "blue"),
        "every fourth point": lambda view: view[np.random.default_rng(0).random(len(view)) < 0.25],
        "20 stray points, 0.5 to 3 m too low": lambda view: with_low_noise(view, 20, (0.5, 3)),
    }
    rows = [[name, *scores(model, map(change, views))] for name, change in changes.items()]
    tilt = Rotation.from_euler("zx", [25, 110], degrees=True).as_matrix()
    tilted = [moved(view, view.points @ tilt) for view in views]
    rows.append(["in a camera's frame, with `up` as a vector", *scores(model, tilted, up=tilt[2])])
    report("The validation views", [["", "mIoU", "accuracy"], *rows])


@inputs.needs(inputs.ROOMS, "GRIDPROJ_DATA")
def bench_whole_rooms(model, report):
    codes = {name: code for code, name in model.labels.names.items()}
    rooms = [gridproj.read(path) for path in sorted(inputs.ROOMS.glob("*.laz"))]
    labelled = [(room.fields["classification"], model.predict(room)) for room in rooms]
    rows = [["", "right", "in the worst room"]]
    for name, code in S3DIS_CODES.items():
        is_right = [found[truth == code] == codes[name] for truth, found in labelled]
        worst = min(each.mean() for each in is_right if len(each))
        rows.append([name, f"{100 * np.concatenate(is_right).mean():.1f}", f"{100 * worst:.1f}"])
    report(f"{len(rooms)} whole rooms, in percent", rows)


@needs_views
def bench_one_view(model, views, race, report):
    aerial, tile = gridproj.load_model("aerial-lidar", "cpu"), next(iter(inputs.tiles().values()))
    seconds = race(
        {
            "indoor": lambda: [model.predict(view, threads=1) for view in views[::5]],
            "aerial-lidar": lambda: aerial.predict(tile, threads=1),
        },
        21,
    )
    points = {"indoor": sum(map(len, views[::5])), "aerial-lidar": len(tile)}
    rows = [[name, f"{1e6 * seconds[name] / points[name]:.2f}"] for name in seconds]
    report("One view or one tile at a time, on one thread", [["", "µs a point"], *rows])
