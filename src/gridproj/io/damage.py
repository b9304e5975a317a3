"""Errors and warnings about damaged files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Names the file in errors about its contents."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Turn whatever a format's library raises into a ValueError. Wrap only the library's call.

    On damaged data these libraries raise all kinds of exception, even Rust panics.
    """
    try:
        yield
    except (ImportError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:
        text = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise ValueError(f"damaged, cut short or not {what} ({text})") from None


def warn_if_more(path: Path, claimed: int, found: int) -> None:
    if found > claimed:
        message = f"{path}: its header says {claimed:,} points, but it holds {found:,}"
        warnings.warn(f"{message}, which were read", stacklevel=1)


def warn_of_rest(path: Path, size: int) -> None:
    message = f"{path}: {size:,} bytes follow what its header lists, and were left out"
    warnings.warn(message, stacklevel=1)


def check_count(claimed: int, found: int, what: str = "points") -> None:
    if claimed < 0:
        raise ValueError(f"its header claims {claimed:,} {what}")
    if found < claimed:
        raise ValueError(
            f"its header claims {claimed:,} {what}, but it has room for {max(found, 0):,}; "
            "it is cut short or damaged"
        )
