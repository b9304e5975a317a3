"""Produces an iterator's next item in a thread while the caller uses the current one."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def prefetch(items: Iterator[T], threads: int) -> Generator[T, None, None]:
    """Yield the items, making one ahead in a thread unless `threads` is 1. No item may be None."""
    if threads == 1:
        yield from items
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
