"""Files that appear whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def check_output(path: Path, overwrite: bool) -> None:
    """Raise now what `atomic_output` would, before any long work."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "it is a folder; name a file", str(path))
    if not overwrite and os.path.lexists(path):
        raise _exists(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "its folder does not exist", str(path))


@contextmanager
def atomic_output(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """A file that takes the name `path` once the block has ended well."""
    check_output(path, overwrite)
    target = path.resolve()
    partial = target.with_name(f".gridproj-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("x+b") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        check_output(path, overwrite)  # one may have appeared meanwhile
        partial.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(partial)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def _exists(path: Path) -> FileExistsError:
    advice = "it exists; to replace it, pass overwrite=True or --force"
    return FileExistsError(errno.EEXIST, advice, str(path))
