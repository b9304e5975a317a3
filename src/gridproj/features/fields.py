"""Encodes a cloud's fields as a network's inputs, on scales that do not depend on the sensor."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import _checks
from gridproj.features.scan_inputs import ScanInputs
from gridproj.io.columns import COLOUR, COLOUR_ARRAYS

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from gridproj.features.objects import PartInputs
    from gridproj.io import PointCloud

    Inputs = ScanInputs | PartInputs

RETURNS = ("returns_before", "returns_after")
"""How many returns of the same pulse came before and after a point, from LAS's return numbers."""
NORMALS = ("nx", "ny", "nz")
"""Files also call them normal_x, NormalX and so on, or hold them as one array."""
_SAMPLE = 20_000


def raw_fields(cloud: PointCloud, inputs: Inputs) -> NDArray[np.float32]:
    """The fields in `inputs.names` as (n, fields). Missing optional or non-finite values are 0."""
    fields = cloud.fields
    if set(RETURNS) & set(inputs.names):
        fields = _returns(cloud) | fields
    if {*NORMALS, *COLOUR} & set(inputs.names):
        fields = with_usual_names(fields)
    table = np.zeros((len(cloud), len(inputs.names)), np.float32)
    for column, name in zip(table.T, inputs.names, strict=True):
        if name in fields:
            column[:] = _finite(fields[name], name, len(cloud))
        elif name not in inputs.optional:
            raise ValueError(
                f"the model needs the field {name!r}; "
                f"the cloud has {', '.join(cloud.fields) or 'only coordinates'}"
            )
    return table


def normals(fields: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """Find the normals under any usual name, and key them by NORMALS. Empty if there are none."""
    known = {name.lower().replace("_", "").replace("normal", "n"): name for name in fields}
    if all(name in known for name in NORMALS):
        return {name: fields[known[name]] for name in NORMALS}
    for name in known.keys() & {"n", "ns"}:
        if (array := np.asarray(fields[known[name]])).shape[1:] == (3,):
            return dict(zip(NORMALS, array.T, strict=True))
    return {}


def with_usual_names(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields, with any normals and colour under the names NORMALS and COLOUR too."""
    return normals(fields) | _colours(fields) | dict(fields)


def _colours(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Find colour under another usual name, or in a table with no header, and key it by COLOUR."""
    known = {name.lower(): np.asarray(values) for name, values in fields.items()}
    for names in COLOUR, "rgb":
        if all(name in known for name in names):
            return {colour: known[name] for colour, name in zip(COLOUR, names, strict=True)}
    for name in COLOUR_ARRAYS:
        if name in known and known[name].shape[1:] in ((3,), (4,)):
            return dict(zip(COLOUR, known[name].T, strict=False))
    # After x, y and z, exactly three columns of bytes are colour. Normals have fractions.
    unnamed = [known[name] for name in known if name.startswith("column_")]
    if len(unnamed) == 3 and all(np.isin(each, range(256)).all() for each in unnamed):
        return dict(zip(COLOUR, unnamed, strict=True))
    return {}


def _finite(values: Any, name: str, n: int) -> NDArray[Any]:
    array = _checks.numeric(values, f"field {name!r}")
    if array.shape != (n,):
        raise ValueError(f"field {name!r} has shape {array.shape}, not {(n,)}")
    if array.dtype.kind != "f":
        return array
    return np.where(abs(array.astype(np.float64)) < 1e30, array, 0)


def _returns(cloud: PointCloud) -> dict[str, NDArray[Any]]:
    names = "return_number", "number_of_returns"
    if not all(name in cloud.fields for name in names):
        return {}
    number, total = (
        _finite(cloud.fields[name], name, len(cloud)).clip(0, 15).astype(np.int8) for name in names
    )
    is_stated = (number >= 1) & (number <= total)
    return dict(zip(RETURNS, ((number - 1) * is_stated, (total - number) * is_stated), strict=True))


class FieldScales:
    """Gathers the statistics of a scan's fields a chunk at a time, to encode them all alike.

    Args:
        points: the number of points in the whole scan.
    """

    def __init__(self, inputs: Inputs, points: int) -> None:
        self.inputs, self._step, self._count = inputs, 1 + points // _SAMPLE, 0
        self.least = np.full(len(inputs.names), np.inf)
        self.greatest = -self.least
        self._samples: list[NDArray[np.float32]] = []

    def add(self, raw: NDArray[np.float32]) -> None:
        self.least = np.minimum(self.least, [column.min(initial=np.inf) for column in raw.T])
        self.greatest = np.maximum(self.greatest, [column.max(initial=-np.inf) for column in raw.T])
        self._samples.append(raw[-self._count % self._step :: self._step].copy())
        self._count += len(raw)

    def blank(self) -> list[str]:
        """The names of the required fields that are all zero in this scan."""
        is_zero = (self.least == 0) & (self.greatest == 0)
        return [name for name, zero in zip(self.inputs.fields or (), is_zero, strict=False) if zero]

    def encode(self, raw: NDArray[np.float32]) -> NDArray[np.float32]:
        """Encode (n, fields) raw values for a network.

        Colour goes from 0 to 1, whatever its bit depth. Intensity is relative to the scan's median
        and spread.
        """
        names, table = self.inputs.names, np.empty(raw.shape, np.float32)
        if not len(raw):
            return table
        is_colour = np.array([name in COLOUR for name in names], bool)
        brightest = self.greatest[is_colour].max(initial=0)
        is_even = self.least == self.greatest
        is_even[is_colour] = is_even[is_colour].all()
        for i, name in enumerate(names):
            if name in NORMALS and not isinstance(self.inputs, ScanInputs):
                table[:, i] = raw[:, i]
            elif name in self.inputs.optional and is_even[i]:
                table[:, i] = 0  # LAS fills a field that it lacks with one value
            elif name in COLOUR:
                # with room for a value that processing has pushed just past the end of its range
                full = 65535 if brightest > 2 * 255 else 255 if brightest > 2 else 1
                table[:, i] = raw[:, i] / full
            elif name in RETURNS:
                table[:, i] = np.sqrt(raw[:, i].clip(min=0))
            elif name == "intensity":
                sample = np.concatenate([each[:, i] for each in self._samples])
                low, middle, high = np.percentile(sample, [10, 50, 90])
                spread = np.float64(high - low or np.inf)
                table[:, i] = np.arcsinh((raw[:, i] - middle) * 3.0 / spread)
            else:
                table[:, i] = np.arcsinh(raw[:, i])
        return table


def encoded_fields(cloud: PointCloud, inputs: Inputs) -> NDArray[np.float32]:
    """Read and encode the (n, fields) inputs of a cloud that is all in memory."""
    raw, scales = raw_fields(cloud, inputs), FieldScales(inputs, len(cloud))
    scales.add(raw)
    return scales.encode(raw)
