"""The point embedder, whose outputs differ most across the borders between objects."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridproj.nn.layers import by_rows, group_max, rows_of

_CELL_INPUTS = 11


class _Neighbourhood(nn.Module):
    """A PointNet over each point's neighbours, whose shared layer is linear before the maximum.

    max_j W (x_j - x_i) is max_j W x_j - W x_i, so that layer runs once for each point, not for
    each of its neighbours.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.features, self.places = nn.Linear(width, width, False), nn.Linear(3, width, False)
        self.own, self.around = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width, False)
        self.out = nn.Linear(2 * width, width)

    def forward(self, x: Tensor, places: Tensor, neighbours: Tensor) -> Tensor:
        def share(x: Tensor, places: Tensor) -> Tensor:
            with torch.autocast(
                x.device.type, enabled=False
            ):  # places are far larger than their gaps
                return torch.addmm(
                    self.features(x.float()), places, self.places.weight.T, alpha=0.5
                )

        def update(x: Tensor, normal: Tensor, own: Tensor, neighbours: Tensor) -> Tensor:
            around = group_max(shared, neighbours).sub_(own)
            hidden = torch.addmm(self.own(normal), around, self.around.weight.T).relu_()
            changed: Tensor = x + self.out(hidden)
            return changed

        normal = self.norm(x)
        shared = by_rows(share, normal, places)
        return by_rows(update, x, normal, shared, neighbours)


class PointEmbedder(nn.Module):
    """Describes each voxel from its neighbours, and from those of the larger cell that holds it.

    Args:
        inputs: the columns of `voxel_inputs`.
        width: of the features; a multiple of 4.
    """

    def __init__(self, inputs: int, width: int = 32) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Linear(inputs, 2 * width), nn.ReLU(True), nn.Linear(2 * width, width)
        )
        self.before, self.after = _Neighbourhood(width), _Neighbourhood(width)
        self.down = nn.Linear(width + _CELL_INPUTS, 2 * width)
        self.cells = nn.ModuleList(_Neighbourhood(2 * width) for _ in range(3))
        self.up = nn.Sequential(nn.LayerNorm(2 * width), nn.Linear(2 * width, width))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 4)

    def forward(self, scan: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """From the arrays of a `Prepared` scan: (m, width) features and (m, 4) unit vectors."""
        voxels = scan["voxel_places"], scan["voxel_neighbours"]
        x = self.before(by_rows(self.stem, scan["voxel_inputs"]), *voxels)
        cells = self.down(
            torch.cat([group_max(x.float(), scan["members"]), scan["cell_inputs"]], 1)
        )
        for layer in self.cells:
            cells = layer(cells, scan["cell_places"], scan["cell_neighbours"])
        x = self.norm(self.after(x + rows_of(self.up(cells), scan["cell"]), *voxels))
        return x, F.normalize(self.head(x).float(), dim=1)
