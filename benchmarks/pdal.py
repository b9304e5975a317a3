"""PDAL's noise and ground filters, with their defaults, as whole commands."""

import json
import shutil
import subprocess

import pytest

PROGRAM = shutil.which("pdal")
needed = pytest.mark.skipif(
    not PROGRAM, reason="pdal is not on the PATH; conda-forge has it: micromamba install pdal"
)
GROUND = [{"type": "filters.smrf"}]
NOISE_AND_GROUND = [
    {"type": "filters.elm"},
    {"type": "filters.outlier"},
    {"type": "filters.smrf", "where": "Classification != 7"},
]


def run(filters, source, target):
    """It has one thread."""
    pipeline = json.dumps([str(source), *filters, {"filename": str(target), "forward": "all"}])
    subprocess.run(
        [PROGRAM, "pipeline", "--stdin"], input=pipeline, text=True, check=True, capture_output=True
    )
