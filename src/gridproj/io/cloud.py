"""A point cloud in memory, whichever file it came from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridproj import _checks
from gridproj._geometry import geometry_of
from gridproj.io.crs import as_wkt
from gridproj.io.header import Header

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


class PointCloud:
    """Points and their fields.

    Attributes:
        points: (n, 3) float32 or float64, in the file's order and unit. Rows of an organised scan
            that hold no point are NaN.
        fields: per-point arrays by name. Colour is `red`, `green` and `blue`, then there are
            `intensity` and `classification`; others keep the file's name. Values are as stored.
        faces: (m, 3) rows of `points`, for a mesh.
        header: the rest of its file, which `write` keeps when the format stays the same.

    >>> len(PointCloud(np.zeros((5, 3)), {"intensity": np.arange(5)}))
    5
    """

    def __init__(
        self,
        points: ArrayLike,
        fields: dict[str, NDArray[Any]] | None = None,
        *,
        faces: NDArray[np.int64] | None = None,
        header: Header | None = None,
    ) -> None:
        self.points: NDArray[Any] = _checks.numeric(points, "points")
        self.fields = dict(fields or {})
        self.faces = faces
        if not isinstance(header, Header | None):
            raise ValueError("header must be that of a cloud from gridproj.read; or set its crs")
        self.header = header or Header()

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Any) -> PointCloud:
        """Select points by a slice, a mask or row numbers. The result has fields but no faces."""
        fields = {name: np.asarray(values)[rows] for name, values in self.fields.items()}
        return PointCloud(self.points[rows], fields, header=self.header.of_rows(rows))

    def __repr__(self) -> str:
        return f"<PointCloud of {len(self):,} points, fields: {', '.join(self.fields) or 'none'}>"

    @property
    def crs(self) -> Any:
        """The `pyproj.CRS`, or None. It can be set to an EPSG code or WKT; that moves no point.

        Raises:
            ValueError: if the file states one that cannot be read.
        """
        return self.header.crs

    @crs.setter
    def crs(self, crs: Any) -> None:
        self.header = self.header.with_crs(None if crs is None else as_wkt(crs))

    @property
    def valid(self) -> NDArray[np.bool_]:
        """An (n,) mask of the rows whose coordinates are finite."""
        x, y, z = np.isfinite(self.points).T
        valid: NDArray[np.bool_] = x & y & z
        return valid

    def without_nan_rows(self) -> tuple[PointCloud, NDArray[np.bool_] | None]:
        """Return the cloud without its NaN rows, and the `valid` mask, or None if all are valid."""
        valid = self.valid
        return (self, None) if valid.all() else (self[valid], valid)

    def field(self, name: str) -> NDArray[Any]:
        """Get a field by its name here or in its file. If it is missing, raise a ValueError."""
        if (name := self.name_of(name)) not in self.fields:
            raise ValueError(f"no field {name!r}; it has {', '.join(self.fields) or 'none'}")
        return self.fields[name]

    def name_of(self, column: str) -> str:
        """The field that a file's column became, as `label` becomes `classification`."""
        names = (name for name, own in self.header.columns.items() if own.name == column)
        return column if column in self.fields else next(names, column)

    def face_areas(self) -> NDArray[np.float64]:
        """(m,): each face's area, or 0 if a corner is NaN."""
        corners = np.zeros((0, 3, 3)) if self.faces is None else self.points[self.faces]
        a, b, c = corners.astype(np.float64).swapaxes(0, 1)
        areas: NDArray[np.float64] = np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2
        return np.nan_to_num(areas, posinf=0)

    def has_surface(self) -> bool:
        return self.faces is not None and bool(self.face_areas().any())

    def on_surface(self, least: int = 10_000) -> PointCloud:
        """Sample a mesh's surface, with no fewer points than vertices. A cloud is kept."""
        return self.sample_surface(max(len(self), least)) if self.has_surface() else self

    def sample_surface(self, count: int, seed: int = 0) -> PointCloud:
        """Sample points evenly over a mesh. Each takes the fields of its face's nearest corner."""
        count = _checks.integer(count, "sample", 1, 100_000_000)
        if self.faces is None:
            raise ValueError("it has no faces, and only a mesh can be sampled")
        rng = np.random.default_rng(_checks.seed(seed))
        areas = self.face_areas()
        if not areas.any():
            raise ValueError("its faces have no area to sample")
        face = rng.choice(len(areas), count, p=areas / areas.sum())
        weights = rng.dirichlet(np.ones(3), count)
        nearest = self.faces[face, weights.argmax(axis=1)]
        return PointCloud(
            np.einsum("nc,ncd->nd", weights, self.points[self.faces[face]]),
            {name: values[nearest] for name, values in self.fields.items()},
            header=Header(stated_crs=self.header.crs_as_text()),
        )


def as_cloud(thing: Any) -> PointCloud:
    """Convert points, or a trimesh or Open3D object with its faces and colour, to a PointCloud."""
    if isinstance(thing, PointCloud):
        return thing
    if (geometry := geometry_of(thing)) is None:
        return PointCloud(thing)
    return PointCloud(geometry.points, geometry.fields, faces=geometry.faces)


def checked(cloud: PointCloud | ArrayLike) -> PointCloud:
    """Return the cloud with float points and an array for each field, or raise a ValueError."""
    cloud = as_cloud(cloud)
    points = _checks.numeric(cloud.points, "points")
    if points.ndim != 2 or points.shape[1] != 3:
        raise ValueError(f"points must have shape (n, 3), not {points.shape}")
    fields = {}
    for name, values in cloud.fields.items():
        if not isinstance(name, str) or name.lower() in ("", "x", "y", "z"):
            raise ValueError(f"a field cannot be called {name!r}; rename it")
        array = np.asarray(values)
        if array.shape[:1] != points.shape[:1] or array.ndim > 2:
            n = len(points)
            raise ValueError(
                f"field {name!r} must have shape ({n},) or ({n}, c), not {array.shape}"
            )
        if array.dtype.kind not in "biufUSMm":
            raise ValueError(f"field {name!r} has dtype {array.dtype}; make it numbers or str")
        fields[name] = array
    points = points.astype(np.result_type(points, np.float32), copy=False)
    return PointCloud(points, fields, faces=cloud.faces, header=cloud.header)
