"""Atomic output files, which appear whole or not at all."""

import errno
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO


class _File(io.FileIO):
    """Remembers why a write failed, which a library such as lazrs does not pass on."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.failure = error
            raise


def check_output(path: Path, overwrite: bool) -> None:
    """Raise the errors that `atomic_output` would, so that they come before any long work."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "it is a folder; name a file", str(path))
    if not overwrite and os.path.lexists(path):
        raise _exists(path)
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "its folder does not exist", str(path))


@contextmanager
def atomic_output(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a temporary file, which is renamed to `path` if the block ends without an error."""
    check_output(path, overwrite)
    target = path.resolve()
    # A killed writer leaves this behind, and the next one to the same target clears it away.
    partial = target.with_name(f".gridproj-{zlib.crc32(bytes(target)):08x}.partial")
    mine = None

    def is_mine() -> bool:
        return mine is not None and partial.exists() and os.path.samestat(mine, partial.stat())

    try:
        partial.unlink(missing_ok=True)
        with io.BufferedRandom(raw := _File(partial, "x+")) as file:
            mine = os.fstat(file.fileno())
            if target.exists():
                partial.chmod(target.stat().st_mode & 0o777)
            try:
                yield file
            except Exception:
                if raw.failure:
                    raise raw.failure from None
                raise
            file.flush()
            os.fsync(file.fileno())
        check_output(path, overwrite)  # one may have appeared meanwhile
        if not is_mine():
            raise OSError(errno.EBUSY, "another process is writing it too")
        partial.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, partial, str(partial)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if is_mine():
            partial.unlink()


def save_figure(figure: Any, path: Path, overwrite: bool) -> None:
    with atomic_output(path, overwrite) as file:
        figure.savefig(file, format="png")


def _exists(path: Path) -> FileExistsError:
    advice = "it exists; to replace it, pass overwrite=True or --force"
    return FileExistsError(errno.EEXIST, advice, str(path))
