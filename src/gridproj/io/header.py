"""What a file holds besides its points."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gridproj.io import crs as crs_text


class Column(NamedTuple):
    """A field as its file has it."""

    name: str
    dtype: np.dtype[Any]


@dataclass(frozen=True, eq=False)
class Header:
    """Each format adds what it needs to write the file back as it was."""

    format: str = ""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """In the file's order, by the name that the cloud gives each, x, y and z among them."""
    stated_crs: str | None = None
    """As WKT or an EPSG code."""
    unread: tuple[str, ...] = ()
    """What else the file has, which no output gets."""

    @cached_property
    def crs(self) -> Any:
        return crs_text.parse(self.stated_crs) if self.stated_crs else None

    def crs_as_text(self) -> str | None:
        """For another file. One that cannot be read stays so there, and is not taken for metres."""
        return self.stated_crs

    def with_crs(self, text: str | None) -> Header:
        return dataclasses.replace(self, stated_crs=text)

    def of_rows(self, rows: Any) -> Header:
        """For the cloud that indexing with `rows` gives."""
        return self

    def particulars(self) -> list[str]:
        """What only a file of the same format has a place for."""
        return []
