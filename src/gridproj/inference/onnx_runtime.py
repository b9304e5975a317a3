"""Runs a model's networks with ONNX Runtime, on a CPU."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime

from gridproj._core import core
from gridproj.inference.onnx_bytes import Graph, onnx_bytes
from gridproj.inference.stages import Stage, stages_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Arrays = dict[str, NDArray[Any]]

_BY_ROWS = ("see_context", "embed")  # the passes of point embedders
_STRETCH = 1024  # rows


class OnnxRuntime:
    """Its sessions have no threads of their own, so that it works in a forked process too."""

    device = "cpu"

    def __init__(self, graphs: Mapping[str, Any], weights: Arrays) -> None:
        self._graphs, self._weights = graphs, weights
        self._ready: dict[Any, Any] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._graphs, self._weights)

    def weights(self) -> Arrays:
        return self._weights

    def graphs(self) -> Mapping[str, Any]:
        return self._graphs

    def run(
        self, name: str, arrays: Mapping[str, NDArray[Any]], outputs: Sequence[str], threads: int
    ) -> list[NDArray[Any]]:
        key = name, *outputs
        with self._lock:
            if key not in self._ready:
                self._ready[key] = self._prepared(name, outputs)
        if name not in _BY_ROWS:
            graph, session = self._ready[key]
            feed = {n: np.asarray(arrays[n], port.dtype) for n, port in graph.inputs.items()}
            return _run(session, outputs, feed)
        tables, spare = dict(arrays), list["NDArray[Any]"]()
        for stage, session in self._ready[key]:
            # A stage's outputs may replace the inputs that it reads row by row, and only there.
            is_looked_up = {stage.lookup.table} if stage.lookup else set()
            done_with = stage.last_uses - {*arrays}
            spare += [tables[n] for n in done_with - is_looked_up if n in tables]
            tables |= _run_stage(stage, session, tables, spare, threads)
            spare[:] = [tables[n] for n in done_with & is_looked_up]
            for used_up in done_with:
                tables.pop(used_up, None)
        return [tables[output] for output in outputs]

    def _prepared(self, name: str, outputs: Sequence[str]) -> Any:
        try:
            graph = Graph.from_json(self._graphs[name])
            if name not in _BY_ROWS:
                return graph, self._session(name, graph)
            return [(each, self._session(name, each.graph)) for each in stages_of(graph, outputs)]
        except MemoryError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            cause = str(error).splitlines()[0]
            raise ValueError(f"the model's graph {name!r} is damaged ({cause})") from error

    def _session(self, name: str, graph: Graph) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_mem_pattern = False
        options.enable_cpu_mem_arena = name not in _BY_ROWS
        data = onnx_bytes(name, graph, self._weights)
        return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])


def _run(session: Any, outputs: Sequence[str], feed: Arrays) -> list[NDArray[Any]]:
    try:
        return list(session.run(list(outputs), feed))
    except Exception as error:
        if "bad_alloc" in str(error) or "Failed to allocate" in str(error):
            raise MemoryError from error
        raise


def _run_stage(
    stage: Stage, session: Any, tables: Arrays, spare: list[NDArray[Any]], threads: int
) -> Arrays:
    """A stretch at a time. Outputs go into `spare` tables where they fit: new memory is slow."""
    lookup, names = stage.lookup, list(stage.graph.outputs)
    plain = [name for name in stage.graph.inputs if not lookup or name != lookup.result]
    count = len(tables[lookup.rows if lookup else plain[0]])

    def stretch(first: int) -> list[NDArray[Any]]:
        rows = slice(first, first + _STRETCH)
        feed = {name: tables[name][rows] for name in plain}
        if lookup and lookup.is_maximum:
            groups = tables[lookup.rows][rows]
            feed[lookup.result] = core.group_max(tables[lookup.table], groups, False, 1)[0]
        elif lookup:
            feed[lookup.result] = tables[lookup.table].take(tables[lookup.rows][rows], 0)
        return _run(session, names, feed)

    firsts = stretch(0)
    if count <= _STRETCH:
        return dict(zip(names, firsts, strict=True))
    wholes = []
    for part in firsts:
        shape = count, *part.shape[1:]
        fitting = [i for i, table in enumerate(spare) if table.shape == shape]
        wholes.append(spare.pop(fitting[0]) if fitting else np.empty(shape, np.float32))

    def fill(number: int) -> None:
        first = number * _STRETCH
        for whole, part in zip(wholes, stretch(first) if number else firsts, strict=True):
            whole[first : first + _STRETCH] = part

    core.parallel_for(-(-count // _STRETCH), fill, threads)
    return dict(zip(names, wholes, strict=True))
