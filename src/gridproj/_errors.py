"""Failures in one line."""

import re


def cause_of(error: Exception) -> str | None:
    """For a failure that a user can mend, or else None."""
    # torch's allocators raise RuntimeError.
    if isinstance(error, MemoryError) or re.search(
        "can't allocate memory|out of memory", str(error)
    ):
        return "out of memory"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, ValueError | OSError | ModuleNotFoundError):
        return str(error)
    return None
