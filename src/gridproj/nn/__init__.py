"""The networks, as plain torch modules."""

from typing import TYPE_CHECKING, Any

from gridproj._extras import require_nn

require_nn("torch")

from gridproj.nn.embedder import PointEmbedder  # noqa: E402
from gridproj.nn.multiscale import MultiScaleUNet  # noqa: E402
from gridproj.nn.patch_unet import PatchUNet  # noqa: E402
from gridproj.nn.point_head import PointHead  # noqa: E402
from gridproj.nn.recogniser import Recogniser  # noqa: E402

if TYPE_CHECKING:
    from gridproj.nn.mugnet import MuGNet

__all__ = ["MuGNet", "MultiScaleUNet", "PatchUNet", "PointEmbedder", "PointHead", "Recogniser"]


def __getattr__(name: str) -> Any:
    """torch_geometric takes seconds to import, and only MuGNet needs it."""
    if name != "MuGNet":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_nn("torch_geometric")
    from gridproj.nn.mugnet import MuGNet

    return MuGNet
