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
    """The name and dtype that a field has in its file."""

    name: str
    dtype: np.dtype[Any]


@dataclass(frozen=True, eq=False)
class Header:
    """A file's metadata. Each format's subclass adds what it needs to write the file back."""

    format: str = ""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """The file's columns in order, including x, y and z, keyed by their names in the cloud."""
    stated_crs: str | None = None
    """The CRS that the file states, as WKT or an EPSG code."""
    unread: tuple[str, ...] = ()
    """Descriptions of the file's contents that were not read, and so are lost on writing."""

    @cached_property
    def crs(self) -> Any:
        return crs_text.parse(self.stated_crs) if self.stated_crs else None

    def crs_as_text(self) -> str | None:
        """The CRS to write to another file. An unreadable one stays so, and never means metres."""
        return self.stated_crs

    def with_crs(self, text: str | None) -> Header:
        return dataclasses.replace(self, stated_crs=text)

    def of_rows(self, rows: Any) -> Header:
        """The header for the cloud that indexing with `rows` gives."""
        return self

    def particulars(self) -> list[str]:
        """Descriptions of the contents that only a file of the same format can keep."""
        return []
