"""The options for labelling a scan."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gridproj import _checks
from gridproj.axes import as_text
from gridproj.features.scan_settings import Rules, ScanSettings
from gridproj.las_codes import GROUND, HIGH_VEGETATION

# Default points in a tile. Superpoints depend on where a tile ends, so their tiles are larger.
_TILE, _TILE_WITH_SUPERPOINTS = 120_000, 1_000_000
_MOST_KEPT = 255


@dataclass(frozen=True)
class ScanOptions:
    """The options that `ScanModel.predict` and `ScanModel.segment` document."""

    units: str | None = None
    up: Any = None
    """An axis or a vector. It is kept as text."""
    seed: int = 0
    tile: int | None = None
    keep: Sequence[int] = ()
    bands: Sequence[float] | None = None
    height: bool = False

    def __post_init__(self) -> None:
        if self.up is not None:
            object.__setattr__(self, "up", as_text(self.up))

    def checked(self, settings: ScanSettings, classes: Sequence[int]) -> ScanOptions:
        """Return a copy with the default tile size filled in, or raise a ValueError."""
        usual = _TILE_WITH_SUPERPOINTS if settings.has_superpoints else _TILE
        tile = _checks.integer(usual if self.tile is None else self.tile, "tile", 10_000)
        keep = sorted({*_checks.codes(self.keep, "the codes to keep").ravel().tolist()})
        if len(keep) > _MOST_KEPT:
            raise ValueError(f"keep takes at most {_MOST_KEPT} codes, not {len(keep):,}")
        if settings.las_codes and not set(keep) <= set(range(256)):
            raise ValueError(f"keep takes LAS's codes, from 0 to 255, not {keep}")
        if self.height and not (settings.las_codes and GROUND in (*classes, *keep)):
            raise ValueError(
                f"heights need a model whose codes are LAS's, with {GROUND} for ground"
            )
        self.rules(settings)
        return dataclasses.replace(self, seed=_checks.seed(self.seed), tile=tile, keep=tuple(keep))

    def rules(self, settings: ScanSettings) -> Rules:
        """The model's rules, with the caller's vegetation `bands` in place of its own."""
        rules = settings.rules
        if self.bands is None:
            return rules
        usual = rules.bands.get(HIGH_VEGETATION)
        if not usual:
            raise ValueError(
                "bands is for a model that splits vegetation by height, and this does not"
            )
        tops = _checks.numeric(self.bands, "bands").astype(float)
        if tops.shape != (len(usual),) or not (np.diff(tops, prepend=0) >= 0).all():
            raise ValueError(
                f"bands takes {len(usual)} rising heights in metres, such as "
                f"{','.join(map(str, sorted(usual.values())))}; not {self.bands}"
            )
        own = dict(zip(sorted(usual, key=usual.__getitem__), tops.tolist(), strict=True))
        return dataclasses.replace(rules, bands=rules.bands | {HIGH_VEGETATION: own})
