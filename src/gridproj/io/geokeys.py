"""GeoTIFF's keys, in which a LAS file before version 1.4 states its CRS."""

from __future__ import annotations

import functools
import math
import struct
from typing import Any, NamedTuple

from gridproj.io.crs import (
    Unit,
    UnreadableCrsError,
    as_wkt,
    compound_wkt,
    local_wkt,
    parse,
    vertical_wkt,
)

DIRECTORY, NUMBERS, TEXT = 34735, 34736, 34737  # as TIFF tags, and as LAS records
MODEL_TYPE, RASTER_TYPE, PROJECTED, USER_DEFINED = 1024, 1025, 1, 32767
PROJECTED_CRS, CITATION, LINEAR_UNIT, VERTICAL_CRS = 3072, 3073, 3076, 4096
_GEOGRAPHIC, _GEOCENTRIC = 2, 3  # model types
_GENERAL_CITATION, _GEOGRAPHIC_CRS, _DATUM, _ANGULAR_UNIT, _ELLIPSOID = 1026, 2048, 2050, 2054, 2056
_SEMI_MAJOR, _SEMI_MINOR, _INVERSE_FLATTENING = 2057, 2058, 2059
_PROJECTION, _METHOD, _LINEAR_UNIT_SIZE, _VERTICAL_UNIT = 3074, 3075, 3077, 4099
_DEGREES = (9102, 9122)
ESRI_CITATION = "ESRI PE String = "
# GeoTIFF 1.0 had codes of its own for vertical systems. They say nothing of the unit.
_OLD_VERTICAL_CODES = range(5000, 5200)
_OLD_DATUMS = {5102: "NGVD29", 5103: "NAVD88"}
# GeoTIFF's methods by PROJ's names, and the keys that may hold each of PROJ's parameters.
_METHODS = {
    1: "tmerc",
    7: "merc",
    8: "lcc",
    9: "lcc",
    10: "laea",
    11: "aea",
    12: "aeqd",
    13: "eqdc",
    14: "stere",
    16: "sterea",
    18: "cass",
    22: "poly",
    26: "nzmg",
}
_PARAMETERS = {
    "lat_1": (3078,),
    "lat_2": (3079,),
    "lon_0": (3080, 3084, 3088),
    "lat_0": (3081, 3085, 3089),
    "x_0": (3082, 3086, 3090),
    "y_0": (3083, 3087, 3091),
    "k_0": (3092, 3093),
}


class GeoKeys(NamedTuple):
    """The payloads of the three GeoTIFF records."""

    directory: bytes
    numbers: bytes
    text: bytes

    def entries(self) -> list[tuple[int, ...]]:
        """Each key as its id, its record (0 if inline), a count, and a value or offset."""
        rows = struct.iter_unpack("<4H", self.directory[8 : len(self.directory) // 8 * 8])
        return [row for row in rows if row[0]]

    def doubles(self) -> tuple[float, ...]:
        return struct.unpack_from(f"<{len(self.numbers) // 8}d", self.numbers)

    def values(self) -> dict[int, Any]:
        found, doubles = dict[int, Any](), self.doubles()
        for key, where, count, at in self.entries():
            if where == 0 and at and key not in (_GENERAL_CITATION, CITATION):  # 0 is "undefined"
                found[key] = at
            elif where == NUMBERS and at < len(doubles) and _is_real(key):
                found[key] = doubles[at]
            elif where == TEXT and key in (_GENERAL_CITATION, CITATION):
                found[key] = self.text[at : at + count].decode(errors="replace").strip("|\0 ")
        return found

    def wkt(self) -> str | None:
        """The keys' CRS as WKT. If only their unit is understood, it is a local CRS."""
        return _wkt(self)

    def are_understood(self) -> bool:
        """Whether `wkt` captures the projection that the keys define, if they define one."""
        defines = {self.values().get(key) for key in (PROJECTED_CRS, _PROJECTION, _METHOD)}
        return defines <= {None, USER_DEFINED} or "PROJ" in (self.wkt() or "")


def _is_real(key: int) -> bool:
    return _SEMI_MAJOR <= key <= _INVERSE_FLATTENING or _LINEAR_UNIT_SIZE <= key < VERTICAL_CRS


@functools.lru_cache(maxsize=64)
def _wkt(keys: GeoKeys) -> str | None:
    values = keys.values()
    unit, up_unit = _unit(values, LINEAR_UNIT), _unit(values, _VERTICAL_UNIT)
    flat = _horizontal(values, unit)
    vertical = _vertical(values, flat, up_unit)
    if flat is None:
        return vertical
    is_plain = vertical is None or flat.is_geocentric or len(flat.axis_info) > 2
    return as_wkt(flat) if is_plain else compound_wkt(as_wkt(flat), vertical or "")


def _unit(values: dict[int, Any], key: int) -> Unit | None:
    from pyproj.database import get_units_map

    code, size = values.get(key), values.get(_LINEAR_UNIT_SIZE, 0)
    if code == USER_DEFINED and key == LINEAR_UNIT and 0 < size < math.inf:
        return "a unit of its own", size
    if code in (None, USER_DEFINED, *_DEGREES):
        return None
    for unit in get_units_map("EPSG", "linear", allow_deprecated=True).values():
        if unit.code == str(code):
            return unit.name, unit.conv_factor
    raise UnreadableCrsError


def _from_epsg(kind: str, code: int | None) -> Any:
    """Look up an EPSG code with the class `pyproj.crs.<kind>`, or return None if it is unknown."""
    import pyproj

    try:
        return getattr(pyproj.crs, kind).from_epsg(code) if code else None
    except pyproj.exceptions.CRSError:
        return None


def _horizontal(values: dict[int, Any], unit: Unit | None) -> Any:
    citation = values.get(CITATION) or values.get(_GENERAL_CITATION, "")
    if crs := _from_epsg("CRS", values.get(PROJECTED_CRS)):
        if crs.is_projected:
            return _in_unit(crs, unit)
        if crs.is_geographic or crs.is_geocentric:
            return crs
    if citation.startswith(ESRI_CITATION):
        return parse(citation.removeprefix(ESRI_CITATION))
    if unit and (crs := _user_defined(values, unit, citation)):
        return crs
    base, model = _from_epsg("CRS", values.get(_GEOGRAPHIC_CRS)), values.get(MODEL_TYPE)
    codes = {values.get(key) for key in (PROJECTED_CRS, _PROJECTION, _METHOD)}
    if codes == {None} and model in (_GEOGRAPHIC, _GEOCENTRIC) and base:
        return base
    if unit:
        return parse(local_wkt(unit))
    if codes == {None} and model != PROJECTED and base:
        return base
    if codes - {None, USER_DEFINED} or model in (_GEOGRAPHIC, _GEOCENTRIC) or base:
        raise UnreadableCrsError
    if codes != {None} and citation:  # the CRS is only named in the citation, not defined
        raise UnreadableCrsError
    return None


def _in_unit(crs: Any, unit: Unit | None) -> Any:
    """Give a CRS another unit. Files often pair a metric CRS's code with a key that says feet."""
    if unit is None or math.isclose(crs.axis_info[0].unit_conversion_factor, unit[1], rel_tol=1e-9):
        return crs
    if crs.is_compound:
        return _in_unit(crs.sub_crs_list[0], unit)
    table = crs.to_json_dict()
    table = {key: value for key, value in table.items() if key not in ("id", "ids")}
    table["name"] += f", in {unit[0]}"
    table["coordinate_system"].pop("id", None)
    for axis in table["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit[0], "conversion_factor": unit[1]}
    return type(crs).from_json_dict(table)


def _user_defined(values: dict[int, Any], unit: Unit, name: str) -> Any:
    import pyproj

    try:
        if (conversion := _conversion(values, unit)) is None:
            return None
        base = _base(values)
        name = name.partition("|")[0].replace('"', "")
        crs = pyproj.crs.ProjectedCRS(conversion, f"{base.name} / {conversion.name}", None, base)
        table = _in_unit(pyproj.CRS.from_json(crs.to_json()), unit).to_json_dict()
        return pyproj.CRS.from_json_dict(table | {"name": name or table["name"]})
    except pyproj.exceptions.CRSError:
        return None


def _base(values: dict[int, Any]) -> Any:
    from pyproj.crs import GeographicCRS, datum

    if (crs := _from_epsg("CRS", values.get(_GEOGRAPHIC_CRS))) and crs.is_geographic:
        return crs
    if known := _from_epsg("Datum", values.get(_DATUM)):
        return GeographicCRS(known.name, known)
    ellipsoid = _from_epsg("Ellipsoid", values.get(_ELLIPSOID))
    if not ellipsoid and _SEMI_MAJOR in values:
        flattening = values.get(_INVERSE_FLATTENING)
        ellipsoid = datum.CustomEllipsoid(
            semi_major_axis=values[_SEMI_MAJOR],
            semi_minor_axis=None if flattening else values.get(_SEMI_MINOR),
            inverse_flattening=flattening,
        )
    return GeographicCRS("unknown", datum.CustomDatum("unknown", ellipsoid or "WGS 84"))


def _conversion(values: dict[int, Any], unit: Unit) -> Any:
    from pyproj import CRS

    if known := _from_epsg("CoordinateOperation", values.get(_PROJECTION)):
        return known
    method = _METHODS.get(values.get(_METHOD, 0))
    if method is None or values.get(_ANGULAR_UNIT, _DEGREES[0]) not in _DEGREES:
        return None
    found = {n: values[key] for n, keys in _PARAMETERS.items() for key in keys if key in values}
    found |= {name: found.get(name, 0) * unit[1] for name in ("x_0", "y_0")}
    if method == "lcc":  # with only one standard parallel, it is the origin's latitude
        found.setdefault("lat_1", found.get("lat_0", 0))
    if method == "merc" and "lat_1" in found:
        found["lat_ts"] = found.pop("lat_1")
    return CRS(proj=method, **found).coordinate_operation


def _vertical(values: dict[int, Any], flat: Any, unit: Unit | None) -> str | None:
    code = values.get(VERTICAL_CRS, USER_DEFINED)
    crs = None if code in _OLD_VERTICAL_CODES else _from_epsg("CRS", code)
    if crs and crs.is_vertical and not crs.is_compound:
        return as_wkt(_in_unit(crs, unit))
    if crs is None and unit is None and code not in (USER_DEFINED, *_OLD_VERTICAL_CODES):
        raise UnreadableCrsError
    if flat is None or flat.is_geographic:
        return vertical_wkt(unit) if unit else None
    across = flat.axis_info[0].unit_name, flat.axis_info[0].unit_conversion_factor
    if code in _OLD_DATUMS or (unit and not math.isclose(unit[1], across[1])):
        return vertical_wkt(unit or across, _OLD_DATUMS.get(code, "unknown"))
    return None
