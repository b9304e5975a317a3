"""A transform for torch_geometric's data sets. It does not import torch_geometric."""

import copy
from typing import Any, TypeVar

import torch

from gridproj.nn.pixels import rasterize
from gridproj.projection.project import embed

Data = TypeVar("Data")


class Project:
    """Projects the `pos` of a `Data`, and returns a copy with `idx` (N, 2) and an `image` added.

    The image is (1, C, H, W), so that a loader's batches have (B, C, H, W). Its channels are `pos`
    and then any `x`. `to_dense_batch(batch.idx, batch.batch, fill_value=-1)` gives the `idx` that
    `unproject` takes.

    Args:
        options: keyword arguments for `gridproj.embed`. `threads` defaults to 1.
    """

    def __init__(self, size: int | None = None, **options: Any) -> None:
        self.options: dict[str, Any] = {"size": size, "threads": 1} | options
        embed([[0, 0, 0]], **self.options)  # so that a mistake shows here, and not in a worker

    def __call__(self, data: Data) -> Data:
        own: Any = copy.copy(data)
        if getattr(own, "pos", None) is None:
            raise ValueError("Project needs data that has pos, the (N, 3) points")
        layout, values = embed(own.pos, **self.options), own.pos
        if (features := getattr(own, "x", None)) is not None:
            if len(features) != len(values):
                raise ValueError(f"x has {len(features):,} rows, and pos {len(values):,}")
            values = torch.column_stack([values, features])
        own.idx = torch.from_numpy(layout.idx).to(values.device, torch.int64)
        own.image = rasterize(values, own.idx, layout.shape)[None]
        result: Data = own
        return result

    def __repr__(self) -> str:
        """Show the options. A data set compares this text to see if its transform has changed."""
        return f"Project({', '.join(f'{name}={value!r}' for name, value in self.options.items())})"
