"""Exports the passes of a torch network as graphs that a model's file can hold."""

from __future__ import annotations

import copy
import io
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

import onnx
import torch
from torch import Tensor, nn

from gridproj.inference.onnx_bytes import OPSET

if TYPE_CHECKING:
    from numpy.typing import NDArray

_OWNER = "network."


class _Pass(nn.Module):
    def __init__(self, network: nn.Module, name: str, inputs: list[str]) -> None:
        super().__init__()
        self.network, self.name, self.inputs = network, name, inputs

    def named(self, *tensors: Tensor) -> dict[str, Tensor]:
        return dict(getattr(self.network, self.name)(dict(zip(self.inputs, tensors, strict=True))))

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.named(*tensors).values())


def export_graphs(network: nn.Module, examples: Mapping[str, list[Any]]) -> dict[str, Any]:
    """Trace each pass to an ONNX graph in JSON form, which refers to the weights by name.

    Args:
        examples: for each pass, two sets of its arrays. A size that differs between them may vary.
    """
    network = copy.deepcopy(network).cpu().eval()
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        return {name: _export(network, name, *pair) for name, pair in examples.items()}


def _export(
    network: nn.Module, name: str, first: dict[str, NDArray[Any]], second: dict[str, NDArray[Any]]
) -> dict[str, Any]:
    module, file = _Pass(network, name, list(first)).eval(), io.BytesIO()
    tensors = [{key: torch.from_numpy(each[key]) for key in first} for each in (first, second)]
    results = [module.named(*each.values()) for each in tensors]
    inputs, outputs = _ports(*tensors), _ports(*results)
    sizes = {
        key: {axis: size for axis, size in enumerate(shape) if isinstance(size, str)}
        for key, (_, shape) in (inputs | outputs).items()
    }
    # The tracing exporter takes a second where the newer one takes a minute.
    exporter: Any = torch.onnx
    exporter.register_custom_op_symbolic("aten::scatter_reduce", _scatter_maximum, OPSET)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exporter.export(
                module,
                tuple(tensors[0].values()),
                file,
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_axes=sizes,
                opset_version=OPSET,
                export_params=False,
                do_constant_folding=False,
                keep_initializers_as_inputs=True,  # or equal weights would be merged
                dynamo=False,
            )
    finally:
        exporter.unregister_custom_op_symbolic("aten::scatter_reduce", OPSET)
    graph = onnx.load_from_string(file.getvalue()).graph
    used = {each.name for each in graph.input}
    return {"inputs": inputs, "outputs": outputs, "nodes": _nodes(graph, used | {*outputs})}


def _ports(first: dict[str, Tensor], second: dict[str, Tensor]) -> dict[str, tuple[str, list[Any]]]:
    ports = {}
    for key, tensor in first.items():
        pairs = enumerate(zip(tensor.shape, second[key].shape, strict=True))
        shape = [a if a == b else f"{key}_{axis}" for axis, (a, b) in pairs]
        ports[key] = str(tensor.dtype).removeprefix("torch."), shape
    return ports


class _GraphBuilder(Protocol):
    """What the exporter passes. torch 2.4 needs its annotation to be a class, which Any is not."""

    def op(self, name: str, *inputs: Any, **attributes: Any) -> Any: ...


def _scatter_maximum(
    g: _GraphBuilder, table: Any, axis: Any, rows: Any, values: Any, *_: Any
) -> Any:
    """Export scatter_reduce as one node. torch's own export adds a branch for 0-d tensors."""
    return g.op("ScatterElements", table, rows, values, axis_i=0, reduction_s="max")


def _nodes(graph: Any, ports: set[str]) -> list[Any]:
    names = {"": ""} | {name: name.removeprefix(_OWNER) for name in ports}

    def short(own: list[str]) -> list[str]:
        return [names.setdefault(name, f"t{len(names)}") for name in own]

    return [
        [node.op_type, short(node.input), short(node.output), dict(map(_plain, node.attribute))]
        for node in graph.node
    ]


def _plain(attribute: Any) -> tuple[str, Any]:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        array = onnx.numpy_helper.to_array(value)
        value = {"dtype": array.dtype.name, "values": array.tolist()}
    return attribute.name, value.decode() if isinstance(value, bytes) else value
