"""XYZ, PTS, CSV and other tables of text."""

from gridproj.io.text.reader import read
from gridproj.io.text.writer import write

__all__ = ["read", "write"]
