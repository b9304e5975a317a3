"""Scores superpoints against the labels that their cloud has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import metrics
from gridproj.io import PointCloud
from gridproj.io.labelled import is_classified

if TYPE_CHECKING:
    from numpy.typing import NDArray


def partition_scores(
    cloud: PointCloud, ids: NDArray[Any], ignored: Sequence[int]
) -> dict[str, float]:
    """Oracle and border scores in percent, or an empty dict if the cloud has no classification."""
    truth = cloud.fields.get("classification", np.zeros(0))
    counted = ~np.isin(truth, ignored)
    if truth.dtype.kind not in "iu" or not counted.any() or not is_classified(cloud):
        return {}
    ids, truth = ids[counted], truth[counted]
    values = (
        *metrics.oracle_scores(ids, truth),
        *metrics.border_scores(cloud.points[counted], ids, truth),
    )
    names = "oracle_accuracy", "oracle_miou", "border_recall", "border_precision"
    return {name: 100 * value for name, value in zip(names, values, strict=True)}
