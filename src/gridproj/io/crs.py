"""Coordinate reference systems as text. pyproj is imported only when one is parsed."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from gridproj.io.output import atomic_output, check_output

Unit = tuple[str, float]  # its name, and its length in metres
UNREADABLE = "a CRS that could not be read"
_EPSG_CODE = re.compile(r"EPSG:\d+(\+\d+)?", re.IGNORECASE)
_COMMENT_LENGTH = 200  # PLY readers commonly refuse a line of over 1,024 characters


class UnreadableCrsError(ValueError):
    def __init__(self) -> None:
        super().__init__("its CRS cannot be read; give its unit as --units or units=")


@functools.lru_cache(maxsize=64)
def parse(text: str) -> Any:
    """Parse WKT or an EPSG code as a `pyproj.CRS`. Other forms are refused: they can name files."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        return CRS(text) if _EPSG_CODE.fullmatch(text) else CRS.from_wkt(text)
    except CRSError:
        raise UnreadableCrsError from None


def as_wkt(crs: Any) -> str:
    """Convert anything that `pyproj.CRS` takes to WKT, preferring the more widely read WKT 1."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        crs = CRS(crs)
    except CRSError:
        raise ValueError(f"{crs!r} is no CRS; give an EPSG code, WKT or a pyproj.CRS") from None
    try:
        return str(crs.to_wkt("WKT1_GDAL", output_axis_rule=True))
    except CRSError:
        return str(crs.to_wkt())


def local_wkt(unit: Unit) -> str:
    """The WKT of a local CRS, for a file that states only its unit."""
    name, metres = unit
    return (
        f'LOCAL_CS["unknown, in {name}",LOCAL_DATUM["unknown",32767],UNIT["{name}",{metres!r}],'
        'AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
    )


def vertical_wkt(unit: Unit, datum: str = "unknown") -> str:
    name, metres = unit
    return (
        f'VERT_CS["{datum} height",VERT_DATUM["{datum}",2005],UNIT["{name}",{metres!r}],'
        'AXIS["Up",UP]]'
    )


def compound_wkt(horizontal: str, vertical: str) -> str:
    names = " + ".join(each.split('"')[1] for each in (horizontal, vertical))
    return f'COMPD_CS["{names}",{horizontal},{vertical}]'


def as_comments(text: str | None) -> list[str]:
    """Encode a CRS as short ASCII comment lines that cannot break a PLY or PCD header."""
    text = quote(text or "", safe='[]",:+/()')
    return [f"crs {text[at : at + _COMMENT_LENGTH]}" for at in range(0, len(text), _COMMENT_LENGTH)]


def from_comments(comments: Iterable[str], prefix: str = "") -> tuple[str | None, tuple[str, ...]]:
    """Split comments into the CRS that `as_comments` wrote after `prefix`, and the other lines."""
    parts, others = list[str](), list[str]()
    for comment in comments:
        word, _, rest = comment.removeprefix(prefix).partition(" ")
        is_first = not parts and re.match(r"\w+\[|EPSG:|a%20CRS", rest)
        is_next = parts and len(parts[-1]) == _COMMENT_LENGTH and " " not in rest
        if word.lower() == "crs" and (is_first or is_next):
            parts.append(rest)
        else:
            others.append(comment)
    return unquote("".join(parts).encode(errors="replace")) or None, tuple(others)


def sidecar(path: Path) -> Path:
    """The path of a table's CRS file, as in a.csv.prj. A plain a.prj might be a shapefile's."""
    return path.with_name(f"{path.name}.prj")


def write_sidecar(path: Path, text: str | None, overwrite: bool) -> None:
    """Write a table's CRS file.

    With no CRS, any old one is removed, or an empty one is written if another file's .prj would be
    read in its place.
    """
    if text or any(path.with_suffix(suffix).is_file() for suffix in (".prj", ".PRJ")):
        with atomic_output(sidecar(path), overwrite) as file:
            file.write((text or "").encode())
    elif sidecar(path).exists():
        check_output(sidecar(path), overwrite)
        sidecar(path).unlink()


def read_sidecar(path: Path) -> str | None:
    for each in sidecar(path), path.with_suffix(".prj"), path.with_suffix(".PRJ"):
        if each.is_file():
            return each.read_text("utf-8-sig", "replace").strip() or None
    return None
