"""Loads the fastest build of the C++ core that this processor can run."""

import importlib
import os
from typing import TYPE_CHECKING

from gridproj import _core_generic

RUNNABLE_BUILDS = _core_generic.runnable_builds()

SIMD = os.environ.get("GRIDPROJ_SIMD", "").lower() or RUNNABLE_BUILDS[-1]
"""The build in use: ``"generic"``, ``"avx2"`` or ``"avx512"``."""

if SIMD not in RUNNABLE_BUILDS:
    raise ImportError(
        f"GRIDPROJ_SIMD is {SIMD!r}, but this processor runs only: {', '.join(RUNNABLE_BUILDS)}"
    )

if TYPE_CHECKING:
    core = _core_generic
else:
    core = importlib.import_module(f"gridproj._core_{SIMD}")
