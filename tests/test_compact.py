"""Images of a given size, and images that do not depend on the order of the points."""

import re

import numpy as np
import pytest
from clouds import AWKWARD, chair, islands, with_outlier
from command import assert_one_line_error, run
from furniture import write_furniture
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from test_projection import check, recall

import gridproj
from gridproj import datasets
from gridproj.projection.tree import choose_tree


def least_side(n):
    try:
        return choose_tree(n, None, None, 1.2, 1).side
    except ValueError as error:
        return int(re.search(r"at least (\d+)$", str(error))[1])


def test_the_least_side_is_near_the_root_and_all_above_it_do():
    for n in [*range(2, 400), *np.geomspace(400, 1e9, 120).astype(int).tolist()]:
        least = least_side(n)
        assert n <= least**2 <= 1.25 * n + 20
        with pytest.raises(ValueError, match=f"at least {least}$"):
            choose_tree(n, None, None, 1.2, least - 1)
        for size in least, least + 1, least + 5, 2 * least:
            assert n <= np.prod(choose_tree(n, None, None, 1.2, size).grid) ** 2 <= size**2


@given(
    st.sampled_from(sorted(AWKWARD)),
    st.integers(1, 3000),
    st.sampled_from([0, 0, 1, 7, 40]),
    st.sampled_from(["euclidean", "delaunay"]),
    st.sampled_from([1, 1.2, 5]),
)
def test_any_cloud_fits_any_size_that_is_allowed(kind, n, spare, distance, alpha):
    points = AWKWARD[kind](n)
    size = least_side(len(points)) + spare
    assert check(points, size=size, distance=distance, alpha=alpha)[0].shape == (size, size, 3)


@pytest.mark.parametrize("size", [32, 50, 180])
def test_every_pixel_can_be_used(size):
    assert check(chair(size**2) + 9, size=size)[0].all()


@pytest.mark.parametrize("kind", AWKWARD)
def test_several_levels_on_any_number_of_threads(kind):
    points = AWKWARD[kind](21_000)
    assert np.array_equal(*(check(points, size=190, threads=count)[1] for count in (1, 3)))


def test_patches_meet():
    """Patches that merely lay side by side would keep a few of these neighbours, by chance."""
    points = chair()
    layout, nearest = gridproj.embed(points, size=56), KDTree(points).query(points, 9)[1][:, 1:]
    is_near = abs(layout.idx[nearest] - layout.idx[:, None]).max(axis=2) <= 1
    assert is_near[layout.cluster[nearest] != layout.cluster[:, None]].mean() > 0.12
    assert len(np.unique(np.column_stack([layout.idx // 7, layout.cluster]), axis=0)) > 70
    assert is_near.mean() > max(recall(points), 0.55)


@pytest.mark.parametrize("points", [with_outlier(chair(), 1e30), islands(2048, 3), chair(30_000)])
def test_awkward_clouds_keep_their_recall(points):
    assert recall(points, size=round(1.24 * len(points) ** 0.5)) > recall(points) - 0.02


def test_a_tree_may_be_given_too():
    layout = gridproj.embed(chair(), size=60, clusters=36)
    assert (layout.shape, layout.grid, layout.cluster.max()) == ((60, 60), (6, 9), 35)
    with pytest.raises(ValueError, match="at least 256, or leave those two unset"):
        gridproj.embed(chair(), size=60, grid=16)


@pytest.mark.parametrize("n", [20, 2048, 21_000])
@pytest.mark.parametrize("is_compact", [False, True])
@pytest.mark.parametrize("kind", AWKWARD)
def test_the_order_of_the_points_changes_nothing(kind, is_compact, n):
    points = AWKWARD[kind](n)
    size = least_side(len(points)) + 5 if is_compact else None
    shuffled = np.random.default_rng(0).permutation(points)
    (img, idx), (other, other_idx) = (gridproj.project(p, size=size) for p in (points, shuffled))
    assert np.array_equal(img, other)
    assert np.array_equal(np.unique(idx, axis=0), np.unique(other_idx, axis=0))


def test_a_batch_and_the_command_take_a_size(tmp_path):
    [(img, _)] = gridproj.project_batch([chair()], size=57)
    gridproj.write(tmp_path / "a.npz", chair())
    assert run(tmp_path, "project", "a.npz", "--size", 57, "-o", "b.npz").returncode == 0
    assert np.array_equal(np.load(tmp_path / "b.npz")["img"], img)
    assert_one_line_error(
        run(tmp_path, "project", "a.npz", "--size", 40, "-o", "c.npz"), "least 48"
    )


@pytest.mark.parametrize("network", ["patch", "multiscale"])
def test_data_sets_and_recipes_take_a_size(tmp_path, network):
    from gridproj.training import train

    write_furniture(tmp_path / "data", 3, 300)
    item = datasets.ProjectedShapes(datasets.load_shapes(tmp_path / "data"), size=50)[0]
    assert (item["image"].shape, item["mask"].shape) == ((3, 50, 50), (50, 50))
    settings = ["projection.size=21", "projection.points=256", f"network.kind={network}"]
    settings += ["training.epochs=1", "training.batch=2"]
    (tmp_path / "recipe.toml").write_text("")
    model = train(tmp_path / "recipe.toml", tmp_path / "data", tmp_path / "run", settings=settings)
    assert model.settings.projection.embed(chair(256)).shape == (21, 21)
    assert set(model.predict(chair())) <= set(model.labels.names)
