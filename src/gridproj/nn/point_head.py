"""Corrects the labels of points that differ from the rest of their superpoint."""

from torch import Tensor, nn

from gridproj.nn.layers import by_rows, rows_of


class PointHead(nn.Module):
    def __init__(self, classes: int, point_width: int, superpoint_width: int) -> None:
        super().__init__()
        self.point = nn.Linear(point_width, 2 * point_width)
        self.superpoint = nn.Linear(superpoint_width, 2 * point_width, False)
        self.head = nn.Linear(2 * point_width, classes)

    def forward(self, points: Tensor, superpoints: Tensor, owner: Tensor) -> Tensor:
        """Return (m, classes) corrections to add to the logits of each point's superpoint.

        `points` and `superpoints` are (m, point_width) and (K, superpoint_width) features. `owner`
        (m,) is each point's superpoint.
        """
        context = self.superpoint(superpoints)
        return by_rows(
            lambda x, own: self.head((self.point(x) + rows_of(context, own)).relu_()), points, owner
        )
