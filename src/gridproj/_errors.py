"""Turns exceptions into one-line messages."""

import re


def cause_of(error: Exception) -> str | None:
    """A one-line message for an error that a user can fix, or None for any other error."""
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
