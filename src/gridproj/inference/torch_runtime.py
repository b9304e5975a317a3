"""Runs a model's networks with torch, on a CPU or a GPU."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from numpy.typing import NDArray


class TorchRuntime:
    def __init__(self, network: nn.Module) -> None:
        self.network = network

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def threads(self) -> int:
        return torch.get_num_threads()

    def run(
        self, name: str, arrays: Mapping[str, NDArray[Any]], *outputs: str
    ) -> list[NDArray[Any]]:
        device = self.device
        has_bfloat16 = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8
        with (
            torch.inference_mode(),
            torch.autocast("cpu", enabled=False),  # whatever the caller has switched on
            torch.autocast("cuda", torch.bfloat16, enabled=has_bfloat16),
        ):
            tensors = {key: to_device(array, device) for key, array in arrays.items()}
            found = getattr(self.network, name)(tensors)
            return [found[key].float().cpu().numpy() for key in outputs]

    def weights(self) -> dict[str, NDArray[Any]]:
        halved = dict(self.network.named_parameters())  # running variances may be beyond its range
        return {
            name: (w.half() if name in halved else w).cpu().contiguous().numpy()
            for name, w in self.network.state_dict().items()
        }


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """With no wait for the device."""
    tensor = torch.from_numpy(array)
    tensor = tensor.pin_memory() if device.type == "cuda" else tensor
    return tensor.to(device, non_blocking=True)
