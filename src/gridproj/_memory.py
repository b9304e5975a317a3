"""Tunes glibc's allocator. That affects the whole process, so only the CLI and training do it."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse.

    By default it returns each large array to the system, and the next one pays for page faults.
    """
    if platform.system() == "Linux" and hasattr(libc := ctypes.CDLL(None), "gnu_get_libc_version"):
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        if not libc.mallopt(_M_MMAP_THRESHOLD, 1 << 28):
            libc.mallopt(_M_MMAP_THRESHOLD, 1 << 25)  # the most that glibc took before 2.35
        libc.mallopt(_M_ARENA_MAX, 1)  # what one thread frees, another can use
