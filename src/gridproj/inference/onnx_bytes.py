"""Writes a saved graph as an ONNX file.

A model's file holds its graphs as plain JSON, and its weights once, beside them. The ONNX file has
only standard operators and embeds every value, so it cannot name a file or a library. The few
messages of onnx.proto are written directly: the onnx package takes longer to import than a small
scan takes to label.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

OPSET, _IR_VERSION = 18, 8
_ELEMENT_TYPES = {"float32": 1, "int32": 6, "int64": 7, "bool": 9, "float64": 11}
_FLOAT, _INT, _STRING, _TENSOR, _INTS = 1, 2, 3, 4, 7  # kinds of attribute


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class Port(NamedTuple):
    """An input or output of a graph. A size is a number, or a name if it varies."""

    dtype: str
    shape: list[int | str] | None


class Graph(NamedTuple):
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    nodes: list[Node]

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Graph:
        inputs, outputs = (
            {name: Port(*port) for name, port in saved[side].items()}
            for side in ("inputs", "outputs")
        )
        return cls(inputs, outputs, [Node(*node) for node in saved["nodes"]])


def onnx_bytes(name: str, graph: Graph, weights: Mapping[str, NDArray[Any]]) -> bytes:
    """Serialise a graph and the weights that it uses as an ONNX ModelProto."""
    used = dict.fromkeys(each for node in graph.nodes for each in node.inputs if each in weights)
    body = [
        *(_field(1, _node(node)) for node in graph.nodes),
        _field(2, name),
        *(_field(5, _tensor(_widened(weights[each])) + _field(8, each)) for each in used),
        *(_field(11, _port(*each)) for each in graph.inputs.items()),
        *(_field(12, _port(*each)) for each in graph.outputs.items()),
    ]
    head = _field(1, _IR_VERSION) + _field(2, "gridproj")
    return head + _field(7, b"".join(body)) + _field(8, _field(2, OPSET))


def _widened(weight: NDArray[Any]) -> NDArray[Any]:
    return weight.astype(np.float32) if weight.dtype == np.float16 else weight


def _node(node: Node) -> bytes:
    parts = [_field(1, name) for name in node.inputs] + [_field(2, name) for name in node.outputs]
    parts.append(_field(4, node.operator))
    parts += [_field(5, _field(1, key) + _attribute(x)) for key, x in node.attributes.items()]
    return b"".join(parts)


def _attribute(value: Any) -> bytes:
    if isinstance(value, float):
        return b"\x15" + struct.pack("<f", value) + _field(20, _FLOAT)
    if isinstance(value, int):
        return _field(3, value) + _field(20, _INT)
    if isinstance(value, str):
        return _field(4, value) + _field(20, _STRING)
    if isinstance(value, list):
        return b"".join(_field(8, int(each)) for each in value) + _field(20, _INTS)
    return _field(5, _tensor(np.array(value["values"], value["dtype"]))) + _field(20, _TENSOR)


def _tensor(array: NDArray[Any]) -> bytes:
    sizes = b"".join(_field(1, size) for size in array.shape)
    return sizes + _field(2, _ELEMENT_TYPES[array.dtype.name]) + _field(9, array.tobytes())


def _port(name: str, port: Port) -> bytes:
    kind = _field(1, _ELEMENT_TYPES[port.dtype])
    if port.shape is not None:
        sizes = (_field(1 if isinstance(size, int) else 2, size) for size in port.shape)
        kind += _field(2, b"".join(_field(1, size) for size in sizes))
    return _field(1, name) + _field(2, _field(1, kind))


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value % 2**64)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _varint(value: int) -> bytes:
    if value < 128:
        return bytes((value,))
    return bytes((value & 127 | 128,)) + _varint(value >> 7)
