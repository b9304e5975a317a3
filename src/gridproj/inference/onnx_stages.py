"""Cuts an embedder's graph into stages, at each step that gathers from other rows.

Within a stage, rows are independent. So it can run on blocks of rows that fit the cache, on any
number of threads, and the core can take the neighbour maximum without copying every neighbour.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from gridproj.inference.onnx_bytes import Graph, Node, Port

_ANY_ROWS = Port("float32", None)


class Lookup(NamedTuple):
    """`result` is table[rows], or the maximum of that over its second axis."""

    table: str
    rows: str
    result: str
    is_maximum: bool


class Stage(NamedTuple):
    lookup: Lookup | None
    """The gather that starts the stage, if any. Its result is one of the graph's inputs."""
    graph: Graph
    last_uses: set[str]
    """The tables that no later stage needs."""


def stages_of(graph: Graph, wanted: Collection[str]) -> list[Stage]:
    """Cut a graph into stages, dropping the nodes that the `wanted` outputs do not need."""
    constants = {node.outputs[0]: node for node in graph.nodes if node.operator == "Constant"}
    pieces: list[tuple[Lookup | None, list[Node]]] = [(None, [])]
    for node in _needed(graph.nodes, wanted):
        lookup, nodes = pieces[-1]
        if node.operator == "Gather" and node.inputs[1] in graph.inputs:
            pieces.append((Lookup(node.inputs[0], node.inputs[1], node.outputs[0], False), []))
        elif node.operator == "ReduceMax" and lookup and node.inputs[0] == lookup.result:
            pieces[-1] = lookup._replace(result=node.outputs[0], is_maximum=True), nodes
        elif node.operator != "Constant":
            nodes.append(node)

    computed = {name for node in graph.nodes for name in node.outputs} - {*constants}
    stages, later = [], {*wanted}
    for lookup, nodes in reversed(pieces):
        made = dict.fromkeys(name for node in nodes for name in node.outputs)
        used = dict.fromkeys(name for node in nodes for name in node.inputs if name not in made)
        inputs = {name: _ANY_ROWS for name in used if name in computed or name in graph.inputs}
        outputs = {name: _ANY_ROWS for name in made if name in later}
        own = [constants[name] for name in used if name in constants] + nodes
        read = {*inputs, *(lookup[:2] if lookup else ())}
        stages.append(Stage(lookup, Graph(inputs, outputs, own), read - later))
        later |= read
    return stages[::-1]


def _needed(nodes: list[Node], outputs: Collection[str]) -> list[Node]:
    names, kept = {*outputs}, []
    for node in reversed(nodes):
        if names.intersection(node.outputs):
            kept.append(node)
            names.update(node.inputs)
    return kept[::-1]
