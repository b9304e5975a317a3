"""aerial-lidar on surveys that it has not seen: its labels, and what faults in a scan cost it."""

import landscapes
import numpy as np
import pdal
import pytest
import sites

import gridproj


@pytest.fixture(scope="module")
def model():
    return gridproj.load_model("aerial-lidar", "cpu")


def clouds():
    """The first file of each site."""
    return {site: (gridproj.read(own[0][0]), own[0][1]) for site, own in sites.files().items()}


def with_points(cloud, points, like):
    fields = {name: np.append(values, values[like]) for name, values in cloud.fields.items()}
    return gridproj.PointCloud(np.vstack([cloud.points, points]), fields)


@sites.needed
@pdal.needed
def bench_against_smrf(model, report, tmp_path):
    def smrf(path):
        pdal.run(pdal.GROUND, path, tmp_path / "out.las")
        return gridproj.read(tmp_path / "out.las").fields["classification"]

    ours, theirs = sites.by_site(lambda p: model.predict(gridproj.read(p))), sites.by_site(smrf)
    rows = [["site", "error", "smrf's", "kappa", "smrf's", *sites.CLASSES]]
    for site, row in ours.items():
        ground = [each[name] for name in ("error", "kappa") for each in (row, theirs[site])]
        others = [f"{row[name]:.1f}" if name in row else "" for name in sites.CLASSES]
        rows.append([site, *(f"{value:.1f}" for value in ground), *others])
    report("The validation sites, in percent", rows)


@sites.needed
def bench_added_noise(model, report):
    found = {}
    for cloud, truth in clouds().values():
        clean, rng = model.predict(cloud), np.random.default_rng(0)
        ground = np.flatnonzero(truth == 2)
        for count, height, is_clump in (
            (5, -150, 0),
            (200, -2, 0),
            (200, -20, 0),
            (200, -5, 1),
            (200, 60, 0),
            (50, 60, 1),
        ):
            like = rng.choice(ground, 1 if is_clump else count).repeat(count if is_clump else 1)
            added = cloud.points[like] + rng.normal(0, 0.3, (count, 3)) * [1, 1, is_clump]
            codes = model.predict(with_points(cloud, added + np.array([0, 0, height]), like))
            shares = (
                np.isin(codes[len(cloud) :], (7, 18)).mean(),
                (codes[: len(cloud)] == clean).mean(),
            )
            name = f"{count} at {height:+} m, {'in a clump' if is_clump else 'scattered'}"
            found.setdefault(name, []).append(shares)
    rows = [["points added", "called noise", "at the worst site", "others unchanged", "worst"]]
    for name, shares in found.items():
        figures = [f(column) for column in 100 * np.array(shares).T for f in (np.mean, np.min)]
        rows.append([name, *(f"{value:.1f}" for value in figures)])
    report("Unflagged noise on each validation site, in percent", rows)


def bench_plain_scenes(model, report):
    scenes = {
        "flat roofs, 30 to 200 m wide and 4 to 15 m high": [
            landscapes.flat_roof(width, height, density)
            for width in (30, 60, 120, 200)
            for height, density in ((4, 4), (8, 1), (15, 8))
        ],
        "bare hills of 15 to 45 degrees": [
            landscapes.hill(kind, degrees, density)
            for kind in ("plane", "ridge", "knoll")
            for degrees, density in ((15, 8), (30, 0.5), (45, 3))
        ],
        "flat fields, 0.1 to 500 points a square metre": [
            landscapes.field((50_000 / density) ** 0.5, density) for density in (0.1, 1, 10, 500)
        ],
    }
    rows = [["from coordinates alone", "right", "the worst class of the worst scene"]]
    for name, own in scenes.items():
        pairs = [(model.predict(points), truth) for points, truth in own]
        right = np.mean([(codes == truth).mean() for codes, truth in pairs])
        worst = min((codes[truth == c] == c).mean() for codes, truth in pairs for c in {*truth})
        rows.append([name, f"{100 * right:.1f}", f"{100 * worst:.1f}"])
    report("Generated scenes, in percent", rows)


@sites.needed
def bench_strips_copies_and_tiles(model, report):
    def raised(cloud):
        second = (np.arange(len(cloud)) % 2)[:, None] * [0, 0, 0.3]
        return model.predict(gridproj.PointCloud(cloud.points + second, cloud.fields))

    ways = {
        "as it is": model.predict,
        "every second point 0.3 m too high": raised,
        "ten copies of every point": lambda c: model.predict(c[np.arange(len(c)).repeat(10)])[::10],
        "coordinates alone": lambda cloud: model.predict(cloud.points),
        "tiles of 10,000 points": lambda cloud: model.predict(cloud, tile=10_000),
        "one tile": lambda cloud: model.predict(cloud, tile=10**7),
    }
    found = {name: [] for name in ways}
    for cloud, truth in clouds().values():
        codes = {name: way(cloud) for name, way in ways.items()}
        for name, own in codes.items():
            is_said, is_true = own == 2, truth == 2
            false = (is_said & ~sites.allowed()[truth, 2]).sum()
            ground = 100 * (is_said & is_true).sum() / (is_true.sum() + false)
            changed = 100 * (own != codes["as it is"]).mean()
            found[name].append(sites.scores(truth, own) | {"ground": ground, "changed": changed})
    columns = "ground", "vegetation", "building", "changed"
    rows = [["", *(f"{name} IoU" for name in columns[:3]), "labels changed", "at most"]]
    for name, own in found.items():
        figures = [*(sites.mean(own)[key] for key in columns), max(row["changed"] for row in own)]
        rows.append([name, *(f"{value:.2f}" for value in figures)])
    report("Means over the first file of each validation site, in percent", rows)
