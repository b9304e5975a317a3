"""LAS files made and taken apart byte by byte, from the specification and with no library."""

import struct
from types import SimpleNamespace

import numpy as np

RECORD_SIZES = {0: 20, 1: 28, 3: 34, 4: 57, 6: 30, 7: 36, 9: 59}
HEADER_SIZES = {0: 227, 1: 227, 2: 227, 3: 235, 4: 375}
PROJECTION, SPECIFICATION = b"LASF_Projection", b"LASF_Spec"


def record(user, number, payload, description=b"", is_extended=False):
    layout = "<H16sHQ32s" if is_extended else "<H16sHH32s"
    return struct.pack(layout, 0xAABB, user, number, len(payload), description) + payload


def geo_keys(keys):
    """The records for whole numbers and floats by their keys."""
    rows, floats = [(1, 1, 0, len(keys))], []
    for key, value in sorted(keys.items()):
        is_float = isinstance(value, float)
        rows.append((key, 34736, 1, len(floats)) if is_float else (key, 0, 1, value))
        floats += [value] if is_float else []
    directory = record(PROJECTION, 34735, np.array(rows, "<u2").tobytes())
    return [directory, record(PROJECTION, 34736, np.array(floats).tobytes())][: 1 + bool(floats)]


def wkt(text):
    return record(PROJECTION, 2112, text.encode("latin-1") + b"\0")


def descriptor(kind, name, options=0, no_data=0, low=0, high=0, scale=0.0):
    numbers = struct.pack("<" + "q16x" * 3 + "d16x24x", no_data, low, high, scale)
    return struct.pack("<2xBB32s4x", kind, options, name.encode()) + numbers + bytes(32)


def descriptors(*fields):
    return record(SPECIFICATION, 4, b"".join(descriptor(*field) for field in fields), b"theirs")


def write(
    path, points, minor=2, point_format=1, vlrs=(), extra=0, *, evlrs=(), waveforms=None, **options
):
    """Every byte of a record that is not a coordinate, a flag or the class is random."""
    count, size = len(points), RECORD_SIZES[point_format] + extra
    rows = np.random.default_rng(0).integers(0, 256, (count, size), np.uint8)
    integers = np.rint(np.asarray(points) * 100).astype("<i4")
    rows[:, :12] = integers.view(np.uint8)
    rows[:, 14], rows[:, 15] = 0x11 if point_format >= 6 else 0x09, 0
    rows[:, 16 if point_format >= 6 else 15] = options.get("classes", 0)
    front = b"".join(vlrs) + options.get("gap", b"")
    start = HEADER_SIZES[minor] + len(front)
    if waveforms:
        evlrs = [record(SPECIFICATION, 65535, waveforms, is_extended=True), *evlrs]
    end, stated = start + rows.size, options.get("count", count)
    legacy = options.get("legacy", stated if minor < 4 else 0)
    bounds = np.column_stack([integers.max(axis=0), integers.min(axis=0)]).ravel() / 100
    encoding = options.get("encoding", 2 if waveforms else 0)
    head = struct.pack("<4sHH16s2B", b"LASF", 77, encoding, b"an id", 1, minor)
    head += struct.pack("<32s32s2H", b"Syst\xe8me", b"theirs", 0, 0)
    head += struct.pack("<HIIBH", HEADER_SIZES[minor], start, len(vlrs), point_format, size)
    head += struct.pack("<2I16x12d", legacy, legacy, *[0.01] * 3, 0, 0, 0, *bounds)
    head += struct.pack("<QQI", end if waveforms else 0, end if evlrs else 0, len(evlrs))
    head += struct.pack("<2Q112x", stated, stated)
    path.write_bytes(head[: HEADER_SIZES[minor]] + front + rows.tobytes() + b"".join(evlrs))
    return path


def parts(path):
    """Of an uncompressed file. `after` is all that follows the points."""
    data = path.read_bytes()
    at, start, vlr_count, point_format, size, legacy = struct.unpack_from("<HIIBHI", data, 94)
    count = struct.unpack_from("<Q", data, 247)[0] if data[25] >= 4 else legacy
    vlrs = []
    for _ in range(vlr_count):
        vlrs.append(data[at : (at := at + 54 + struct.unpack_from("<H", data, at + 20)[0])])
    return SimpleNamespace(
        identity=data[:24] + data[26:94],
        minor=data[25],
        encoding=data[6],
        point_format=point_format,
        legacy=legacy,
        vlrs=vlrs,
        gap=data[at:start],
        rows=np.frombuffer(data, np.uint8, count * size, start).reshape(count, size),
        after=data[start + count * size :],
        waveforms=data[struct.unpack_from("<Q", data, 227)[0] :] if data[25] >= 3 else b"",
    )
