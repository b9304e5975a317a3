"""Between a cloud and the named columns that most formats store."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj.io.cloud import PointCloud

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    Columns = dict[str, NDArray[Any]]

AXES = ("x", "y", "z")
COLOUR = ("red", "green", "blue")

# Best first, after dropping case, punctuation, a unit in brackets and CloudCompare's prefix.
_ALIASES = {
    "x": "x posx positionx pointx coordx xcoord xcoordinate points0 easting east longitude lon",
    "y": "y posy positiony pointy coordy ycoord ycoordinate points1 northing north latitude lat",
    "z": "z posz positionz pointz coordz zcoord zcoordinate points2 elevation elev altitude height",
    "red": "red colorred diffusered r",
    "green": "green colorgreen diffusegreen g",
    "blue": "blue colorblue diffuseblue b",
    "intensity": "intensity intensities remission reflectance",
    "classification": "classification class label labels classes",
}
_MEANINGS = {
    alias: (rank, name)
    for name, words in _ALIASES.items()
    for rank, alias in enumerate(words.split())
}


@functools.lru_cache(maxsize=256)
def standard_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """The names, with the best match for each standard name replaced by it."""
    claims: dict[str, tuple[int, bool, int]] = {}
    for i, name in enumerate(names):
        bare = re.sub(r"^scalar_|[(\[]\D.*[)\]]$|[\W_]", "", name.strip().lower())
        if bare in _MEANINGS:
            rank, standard = _MEANINGS[bare]
            claim = (rank, name != standard, i)
            claims[standard] = min(claim, claims.get(standard, claim))
    if not all(channel in claims for channel in COLOUR):  # a lone "r" may be a range
        claims = {name: claim for name, claim in claims.items() if name not in COLOUR}
    renamed = {claim[2]: standard for standard, claim in claims.items()}
    return tuple(renamed.get(i, name) for i, name in enumerate(names))


def cloud_from(columns: Mapping[str, NDArray[Any]], **extras: Any) -> PointCloud:
    fields = dict(zip(standard_names(tuple(columns)), columns.values(), strict=True))
    if not all(axis in fields for axis in AXES):
        raise ValueError(f"it has no x, y and z among its fields: {', '.join(columns)}")
    axes = [fields.pop(axis) for axis in AXES]
    if any(axis.dtype.kind not in "iuf" or axis.ndim != 1 for axis in axes):
        raise ValueError("its x, y and z are not one number a point")
    points = np.empty((len(axes[0]), 3), np.result_type(*axes, np.float32))
    points[:, 0], points[:, 1], points[:, 2] = axes
    if "classification" in fields and fields["classification"].dtype.kind == "f":
        fields["classification"] = whole_if_exact(fields["classification"])
    return PointCloud(points, fields, **extras)


def exactly(values: NDArray[Any], dtypes: Iterable[DTypeLike]) -> NDArray[Any] | None:
    """The values in the first of these dtypes that holds them all unchanged."""
    for dtype in dtypes:
        if values.dtype == dtype:
            return values
        with np.errstate(all="ignore"):
            cast = values.astype(dtype)
            same = (cast.astype(values.dtype) == values) & ((cast < 0) == (values < 0))
        if same.all() or (cast.dtype.kind == "f" and (same | np.isnan(values)).all()):
            return cast
    return None


def whole_if_exact(values: NDArray[Any]) -> NDArray[Any]:
    if not len(values) or not float(values[0]).is_integer():
        return values
    whole = exactly(values, (np.int32, np.int64))
    return values if whole is None else whole


def stored_as(name: str, values: NDArray[Any], dtypes: str, where: str) -> NDArray[Any]:
    """The values in their own dtype if the format has it, else in the first that loses nothing."""
    own = values.dtype.str[1:]
    choices = [own] if own in dtypes.split() else dtypes.split()
    if values.dtype.kind == "f" and own not in choices:
        choices = ["f4", "f8"]
    stored = exactly(values, choices) if values.dtype.kind in "biuf" else None
    if stored is None:
        raise ValueError(
            f"{where} cannot hold the {values.dtype} values of field {name!r}; "
            "drop it, or write .npz"
        )
    return stored


def flat_columns(cloud: PointCloud) -> Columns:
    """x, y, z and the fields, with an (n, c) field split into name_0, name_1 and so on."""
    pairs = list(zip(AXES, cloud.points.T, strict=True))
    for name, values in cloud.fields.items():
        if values.ndim == 1:
            pairs.append((name, values))
        else:
            pairs += [(f"{name}_{i}", column) for i, column in enumerate(values.T)]
    return distinct(pairs)


def header_words(columns: Columns) -> Columns:
    """The columns under names that are one ASCII word each, so that none can break a header."""
    return distinct([(re.sub(r"[^\w.-]", "_", n, flags=re.ASCII), c) for n, c in columns.items()])


def distinct(pairs: list[tuple[str, NDArray[Any]]]) -> Columns:
    columns = dict(pairs)
    if len(columns) < len(pairs):
        names = [name for name, _ in pairs]
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"two columns are called {twice!r}; rename one")
    return columns


def numbered(table: NDArray[Any]) -> Columns:
    """The columns of an (n, 3 + c) table that has no names."""
    return {AXES[i] if i < 3 else f"column_{i + 1}": column for i, column in enumerate(table.T)}


def check_count(claimed: int, found: int, what: str = "points") -> None:
    if claimed < 0:
        raise ValueError(f"its header claims {claimed:,} {what}")
    if found < claimed:
        raise ValueError(
            f"its header claims {claimed:,} {what}, but it has room for {max(found, 0):,}; "
            "it is cut short or damaged"
        )
