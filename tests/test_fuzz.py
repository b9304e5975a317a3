import numpy as np
import pytest
from fuzz import fuzz

from gridproj.io import ply


def test_odd_arrays_and_damaged_files_give_a_result_or_a_value_error(tmp_path):
    for seed in range(300):
        fuzz(seed, tmp_path)


@pytest.mark.parametrize("bug", [lambda *_: missing, lambda *_: np.ones(2) + np.ones(3)])  # noqa: F821
def test_a_bug_in_a_reader_is_found(tmp_path, monkeypatch, bug):
    monkeypatch.setattr(ply, "read_elements", bug)
    with pytest.raises((NameError, AssertionError)):
        [fuzz(seed, tmp_path) for seed in range(20)]
