"""Everything that defines a model of scans, except its weights and its class names."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from gridproj import _checks
from gridproj._settings import Settings, by_code
from gridproj.features.scan_inputs import ScanInputs
from gridproj.features.superpoints import Partition
from gridproj.labels import Labels
from gridproj.las_codes import GROUND


@dataclass(frozen=True)
class Classifier(Settings):
    """The network that labels the voxels."""

    kind: Literal["mugnet", "pyramid"]
    """"mugnet" labels superpoints with a graph network. "pyramid" labels voxels directly, and uses
    none of the other keys but `dropout`."""
    samples: int = 16
    """The number of voxels that MuGNet samples from each superpoint; a multiple of 4."""
    width: int = 64
    """The number of features of each superpoint."""
    depth: int = 4
    """The number of graph convolutions in MuGNet's backbone."""
    fusions: int = 1
    """The number of bidirectional fusion networks that are stacked on the backbone."""
    point_head: bool = True
    """Whether a small network corrects each voxel's label after its superpoint has one."""
    dropout: float = 0.0
    """The chance that a layer of the pyramid is skipped for a training piece."""

    def __post_init__(self) -> None:
        if not 0 <= self.dropout < 1:
            raise ValueError(f"dropout must be at least 0 and less than 1, not {self.dropout}")
        _checks.integer(self.depth, "depth")
        _checks.integer(self.fusions, "fusions", 0)
        if _checks.integer(self.samples, "samples", 4, 1024) % 4:
            raise ValueError(f"samples must be a multiple of 4, not {self.samples}")
        if _checks.integer(self.width, "width") % 2:
            raise ValueError(f"width must be even, not {self.width}")


@dataclass(frozen=True)
class Rules(Settings):
    """How the network's probabilities become codes."""

    bands: dict[int, dict[int, float]] = field(default_factory=dict)
    """For a class, the codes that replace it below given heights over the ground, in metres, as in
    `{ 5 = { 3 = 0.5, 4 = 1.5 } }`. All of them must be among the classes."""
    sure: dict[int, float] = field(default_factory=dict)
    """For a class, the probability that it needs. A point with less gets the next likeliest
    class."""

    def __post_init__(self) -> None:
        if not all(0 <= probability <= 1 for probability in self.sure.values()):
            raise ValueError("sure takes probabilities, from 0 to 1")

    @property
    def banded(self) -> dict[int, int]:
        """Maps the code of each height band to the code of the class that it splits."""
        return {code: whole for whole, bands in self.bands.items() for code in bands}

    def learned(self, labels: Labels) -> Labels:
        """The labels that the network predicts itself: all but the height bands."""
        names = {code: name for code, name in labels.names.items() if code not in self.banded}
        return Labels(names, {"scan": list(names)}, labels.ignored)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Rules:
        bands = {code: by_code(own) for code, own in by_code(saved["bands"]).items()}
        return cls(bands, by_code(saved["sure"]))


@dataclass(frozen=True)
class ScanSettings:
    inputs: ScanInputs
    partition: Partition
    network: Classifier
    rules: Rules
    las_codes: bool
    """Whether its codes are LAS's, so that 2 is ground and 7 and 18 are noise."""
    flat: bool
    """Whether its training scans are terrain. If so, a scan that seems on its side is refused. If
    not, files with no CRS that lie beside the origin are not taken for neighbours."""

    @property
    def has_superpoints(self) -> bool:
        return self.network.kind == "mugnet"

    @property
    def only_partitions(self) -> bool:
        return self.has_superpoints and self.partition.share == 1

    def widths(self) -> tuple[list[int], list[int]]:
        """The number of learned features of each fine level, and of each context level."""
        first, *rest = (*self.inputs.levels, *self.inputs.context)
        every = [first.width or self.partition.width]
        every += [level.width or 2 * self.partition.width for level in rest]
        return every[: len(self.inputs.levels)], every[len(self.inputs.levels) :]

    def check(self, labels: Labels) -> None:
        """Refuse rules that do not fit the classes."""
        rules, learned = self.rules, self.rules.learned(labels).names
        unknown = {*rules.bands, *rules.sure} - {*learned} | {*rules.banded} - {*labels.names}
        if unknown:
            raise ValueError(f"rules name the code {min(unknown)}, which is not among the classes")
        if rules.bands and not (self.las_codes and GROUND in learned):
            raise ValueError(f"rules.bands needs LAS's codes, with {GROUND} for the ground")

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> ScanSettings:
        return cls(
            ScanInputs.from_json(saved["inputs"]),
            Partition(**saved["partition"]),
            Classifier(**saved["network"]),
            Rules.from_json(saved["rules"]),
            saved["las_codes"],
            saved["flat"],
        )
