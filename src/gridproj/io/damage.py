"""Errors about what is in a file."""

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
    """Goes around a call that hands a file's bytes to a library, and around no code of ours.

    On damaged data the formats' libraries raise all sorts, even Rust's panics.
    """
    try:
        yield
    except (ImportError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:
        text = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise ValueError(f"damaged, cut short or not {what} ({text})") from None


def check_count(claimed: int, found: int, what: str = "points") -> None:
    if claimed < 0:
        raise ValueError(f"its header claims {claimed:,} {what}")
    if found < claimed:
        raise ValueError(
            f"its header claims {claimed:,} {what}, but it has room for {max(found, 0):,}; "
            "it is cut short or damaged"
        )
