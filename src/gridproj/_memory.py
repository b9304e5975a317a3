"""A setting of the whole process, so only the commands and training make it."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """glibc hands each large array back to the system, and pays to fault the next one in."""
    if platform.system() == "Linux" and hasattr(libc := ctypes.CDLL(None), "gnu_get_libc_version"):
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        if not libc.mallopt(_M_MMAP_THRESHOLD, 1 << 28):
            libc.mallopt(_M_MMAP_THRESHOLD, 1 << 25)  # the most that glibc took before 2.35
        libc.mallopt(_M_ARENA_MAX, 1)  # what one thread frees, another can use
