import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gridproj import rasterize, unproject

dtypes = st.sampled_from([*"?bBhHiIlLqQefdgFDG", ">i4", ">f8"])


@given(dtypes, arrays.array_shapes(min_dims=0, max_dims=2, min_side=0), st.integers(0, 35))
def test_agree_with_fancy_indexing(dtype, channels, n):
    rng = np.random.default_rng(n)
    values = rng.integers(0, 100, (*channels[::-1], n)).astype(dtype).T
    idx = np.stack(np.divmod(rng.permutation(35)[:n], 7), axis=1)
    expected = np.ones((5, 7, *channels), dtype)
    expected[idx[:, 0], idx[:, 1]] = values
    img = rasterize(values, idx, (5, 7), fill=1)
    np.testing.assert_array_equal(img, expected, strict=True)
    np.testing.assert_array_equal(unproject(np.asfortranarray(img), idx), values, strict=True)


def test_many_points_and_the_row_of_a_stray_one():
    idx = np.stack(np.divmod(np.arange(10**6), 1000), axis=1)
    values = np.arange(10**6)
    assert (rasterize(values, idx, (1000, 1000)).ravel() == values).all()
    with pytest.raises(ValueError, match="row 999000 is"):
        unproject(np.zeros((999, 1000)), idx)


def test_nan_fills_floats():
    assert np.isnan(rasterize([1.0], [[0, 0]], (1, 2), fill=np.nan)).tolist() == [[False, True]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rasterize([1], [[2, 0]], (2, 2)), "outside"),
        (lambda: rasterize([1], [[0, -1]], (2, 2)), "outside"),
        (lambda: rasterize([1], [[2**32, 0]], (2, 2)), "outside"),
        (lambda: rasterize([1, 2], [[0, 0]], (2, 2)), "1 rows"),
        (lambda: rasterize([1], [[0.5, 0]], (2, 2)), "integers"),
        (lambda: rasterize([1], [[0, 0]], 2), "height, width"),
        (lambda: rasterize(np.uint8([1]), [[0, 0]], (2, 2), fill=-1), "does not fit"),
        (lambda: rasterize([1], [[0, 0]], (2, 2), fill=np.nan), "does not fit"),
        (lambda: rasterize(["a"], [[0, 0]], (2, 2)), "dtype"),
        (lambda: unproject([1, 2], [[0, 0]]), "shape"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
