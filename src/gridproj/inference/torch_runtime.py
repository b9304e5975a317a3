"""Runs a model's networks with torch, on a CPU or a GPU."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from gridproj._extras import require_nn
from gridproj.features.examples import example_arrays
from gridproj.features.objects import PartSettings
from gridproj.features.scan_settings import ScanSettings
from gridproj.labels import Labels
from gridproj.nn.part_network import PartNetwork
from gridproj.nn.scan_network import ScanNetwork

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ONE_PASS_AT_A_TIME = threading.Lock()  # torch has its own threads, and a GPU has only one queue


class TorchRuntime:
    def __init__(self, network: PartNetwork | ScanNetwork) -> None:
        self.network = network

    @classmethod
    def load(
        cls, settings: PartSettings | ScanSettings, labels: Labels, weights: Mapping[str, Any]
    ) -> TorchRuntime:
        with torch.random.fork_rng(devices=[]):  # loading must not disturb the caller's stream
            network: PartNetwork | ScanNetwork
            if isinstance(settings, PartSettings):
                network = PartNetwork(settings, labels)
            else:
                network = ScanNetwork(settings, labels)
        network.load_state_dict({name: torch.from_numpy(w) for name, w in weights.items()})
        return cls(network.eval())

    def move_to(self, device: str) -> None:
        try:
            self.network.to(device)
        except (RuntimeError, AssertionError) as error:  # torch raises either for a missing device
            cause = str(error).splitlines()[0]
            raise ValueError(f"device {device!r} cannot be used: {cause}") from None

    @property
    def device(self) -> str:
        return str(next(self.network.parameters()).device)

    def run(
        self, name: str, arrays: Mapping[str, NDArray[Any]], outputs: Sequence[str], threads: int
    ) -> list[NDArray[Any]]:
        device = torch.device(self.device)
        has_bfloat16 = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
        with (
            _ONE_PASS_AT_A_TIME,
            _at_most(threads),
            torch.inference_mode(),
            torch.autocast("cpu", enabled=False),  # whatever the caller has switched on
            torch.autocast("cuda", torch.bfloat16, enabled=has_bfloat16),
        ):
            tensors = {key: to_device(array, device) for key, array in arrays.items()}
            found = getattr(self.network, name)(tensors)
            return [found[key].float().cpu().numpy() for key in outputs]

    def weights(self) -> dict[str, NDArray[Any]]:
        # buffers stay in float32, since running variances may overflow float16
        halved = dict(self.network.named_parameters())
        return {
            name: (w.half() if name in halved else w).cpu().contiguous().numpy()
            for name, w in self.network.state_dict().items()
        }

    def graphs(self) -> Mapping[str, Any]:
        require_nn("onnx")
        from gridproj.inference.torch_graphs import export_graphs

        return export_graphs(
            self.network, example_arrays(self.network.settings, self.network.labels)
        )


@contextmanager
def _at_most(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(min(threads, before))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Copy an array to a device asynchronously, through pinned memory for a GPU."""
    tensor = torch.from_numpy(array)
    tensor = tensor.pin_memory() if device.type == "cuda" else tensor
    return tensor.to(device, non_blocking=True)
