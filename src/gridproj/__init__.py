"""Draw 3D point clouds as images in which neighbours stay neighbours."""

from gridproj._core import SIMD
from gridproj.inference import load_model
from gridproj.inference.segmentation import Segmentation
from gridproj.io import PointCloud, read, write
from gridproj.partition import superpoints
from gridproj.projection.pixels import rasterize, unproject
from gridproj.projection.project import Embedding, embed, project, project_batch
from gridproj.projection.stages import (
    balanced_kmeans,
    delaunay_edges,
    discretize,
    kamada_kawai,
    shortest_paths,
)

__version__ = "0.1.0"

__all__ = [
    "SIMD",
    "Embedding",
    "PointCloud",
    "Segmentation",
    "balanced_kmeans",
    "delaunay_edges",
    "discretize",
    "embed",
    "kamada_kawai",
    "load_model",
    "project",
    "project_batch",
    "rasterize",
    "read",
    "shortest_paths",
    "superpoints",
    "unproject",
    "write",
]
