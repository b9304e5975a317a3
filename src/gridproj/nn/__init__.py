"""The networks as plain torch modules, and torch versions of the projection's steps."""

from gridproj._extras import require_nn

require_nn("torch")

from gridproj.nn.embedder import PointEmbedder  # noqa: E402
from gridproj.nn.mugnet import MuGNet  # noqa: E402
from gridproj.nn.multiscale import MultiScaleUNet  # noqa: E402
from gridproj.nn.patch_unet import PatchUNet  # noqa: E402
from gridproj.nn.pixels import rasterize, unproject  # noqa: E402
from gridproj.nn.point_head import PointHead  # noqa: E402
from gridproj.nn.recogniser import Recogniser  # noqa: E402
from gridproj.nn.transform import Project  # noqa: E402

__all__ = [
    "MuGNet",
    "MultiScaleUNet",
    "PatchUNet",
    "PointEmbedder",
    "PointHead",
    "Project",
    "Recogniser",
    "rasterize",
    "unproject",
]
