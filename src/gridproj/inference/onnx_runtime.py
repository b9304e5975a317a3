"""Runs a model's networks with ONNX Runtime, on a CPU."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime

from gridproj._core import core
from gridproj.inference.onnx_bytes import Graph, onnx_bytes
from gridproj.inference.onnx_stages import Stage, stages_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Arrays = dict[str, NDArray[Any]]

_BY_ROWS = ("see_context", "embed")  # the embedder's passes, which run in stages on blocks of rows
_STRETCH = 1024  # the rows in one block


class OnnxRuntime:
    """A `Runtime` whose sessions start no threads, so that it also works in a forked process."""

    device = "cpu"

    def __init__(self, graphs: Mapping[str, Any], weights: Arrays) -> None:
        self._graphs, self._weights = graphs, weights
        self._whole: dict[str, tuple[Graph, Any]] = {}
        self._staged: dict[tuple[str, ...], list[tuple[Stage, Any]]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._graphs, self._weights)

    def weights(self) -> Arrays:
        return self._weights

    def graphs(self) -> Mapping[str, Any]:
        return self._graphs

    def move_to(self, device: str) -> None:
        """Do nothing, since this runtime only uses the CPU."""

    def run(
        self, name: str, arrays: Mapping[str, NDArray[Any]], outputs: Sequence[str], threads: int
    ) -> list[NDArray[Any]]:
        key = name, *outputs
        with self._lock, _naming_damage(name):
            if name in _BY_ROWS and key not in self._staged:
                stages = stages_of(Graph.from_json(self._graphs[name]), outputs)
                self._staged[key] = [(each, self._session(name, each.graph)) for each in stages]
            elif name not in _BY_ROWS and name not in self._whole:
                graph = Graph.from_json(self._graphs[name])
                self._whole[name] = graph, self._session(name, graph)
        if name in _BY_ROWS:
            tables = _run_stages(self._staged[key], arrays, threads)
            return [tables[output] for output in outputs]
        graph, session = self._whole[name]
        feed = {each: np.asarray(arrays[each], port.dtype) for each, port in graph.inputs.items()}
        return _run(session, outputs, feed)

    def _session(self, name: str, graph: Graph) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_mem_pattern = False
        options.enable_cpu_mem_arena = name not in _BY_ROWS
        data = onnx_bytes(name, graph, self._weights)
        return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"])


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no base class of their own
        cause = str(error).splitlines()[0]
        raise ValueError(f"the model's graph {name!r} is damaged ({cause})") from error


def _run_stages(stages: list[tuple[Stage, Any]], given: Mapping[str, Any], threads: int) -> Arrays:
    """Run the stages in order. Allocating is slow, so outputs reuse the tables no longer needed.

    A stage can overwrite a table that it reads row by row, since each block is read before it is
    written. A table that it gathers from can only be overwritten by the next stage.
    """
    tables, free = dict(given), list["NDArray[Any]"]()
    for stage, session in stages:
        used_up = (stage.last_uses & tables.keys()) - given.keys()
        looked_up = used_up & {stage.lookup.table} if stage.lookup else set()
        free += [tables[name] for name in used_up - looked_up]
        tables |= _run_stage(stage, session, tables, free, threads)
        free = [tables[name] for name in looked_up]
        for name in used_up:
            del tables[name]
    return tables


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
    """Run one stage a block of rows at a time. Outputs reuse the `spare` tables that fit."""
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
