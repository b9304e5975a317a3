import io

import numpy as np
import pytest
from clouds import AWKWARD

import gridproj
from gridproj import plot, shapes


def pictures(figure):
    figure.savefig(io.BytesIO(), format="png")
    return [np.asarray(axes.images[0].get_array()) for axes in figure.axes]


def test_the_image_shows_each_point_at_its_pixel():
    points, parts = shapes.chair()
    layout = gridproj.embed(points)
    figure = plot.projection(points, layout, parts, up="y", names={0: "$back", 1: "_seat"})
    by_cluster, by_part = pictures(figure)[1:3]
    assert (by_cluster < 1).any(axis=2).sum() == len(points)
    assert len(np.unique(gridproj.unproject(by_cluster, layout.idx), axis=0)) == 32
    assert len(np.unique(gridproj.unproject(by_part, layout.idx), axis=0)) == 3
    assert len(figure.axes[3].get_legend().get_texts()) == 3


@pytest.mark.parametrize(("up", "axis"), [("x", 0), ("y", 1), ("z", 2)])
def test_up_is_up(up, axis):
    picture = pictures(plot.cloud(np.outer([0, 1], np.eye(3)[axis]), [0, 1], up=up))[0]
    blue, orange = (
        np.nonzero(sign * (picture[..., 2] - picture[..., 0]) > 0)[0] for sign in (1, -1)
    )
    assert orange.max() < blue.min()


def test_las_classes_have_their_usual_colours():
    picture = pictures(plot.cloud(np.eye(3), [5, 5, 5], las_codes=True))[0]
    red, green, blue = picture[(picture < 1).any(axis=2)].mean(axis=0)
    assert green > 2 * max(red, blue)


def test_comparison_differs_only_where_the_labels_do():
    points, parts = shapes.chair()
    same = pictures(plot.comparison(points, parts, parts))
    assert np.array_equal(same[0], same[1])
    figure = plot.comparison(points, parts, np.where(np.arange(2048) < 512, 7, parts))
    assert figure.axes[2].get_title() == "25.0% wrong"
    assert not np.array_equal(*pictures(figure)[:2])


@pytest.mark.parametrize("kind", ["identical", "collinear", "outlier", "lattice on a map"])
def test_awkward_clouds_and_nan_rows_show_something(kind):
    points = np.vstack([[np.nan] * 3, AWKWARD[kind](500)])
    assert (pictures(plot.cloud(points))[0] < 1).any()
