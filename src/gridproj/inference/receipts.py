"""Records what each output was made from, so that a later run skips only finished ones."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path
from typing import Any

from gridproj.io.output import atomic_output

FOLDER = ".gridproj"


class Receipt:
    """The record of how one output was made, kept as JSON in a hidden folder beside it.

    Args:
        request: the model and the options, as JSON.
        beside: the neighbouring input files that affect its labels.
    """

    def __init__(
        self, source: Path, target: Path, request: dict[str, Any], beside: list[Path]
    ) -> None:
        self.beside = beside
        self.source, self.target, self.request = source, target, json.loads(json.dumps(request))
        self.path = (
            target.parent
            / FOLDER
            / f"{hashlib.sha256(bytes(Path(target.name))).hexdigest()[:32]}.json"
        )

    def result(self, field: str | None) -> dict[str, Any] | None:
        """The earlier run's result if the output is finished, or None if it must be made.

        Args:
            field: where this run's labels go, if that is known.

        Raises:
            ValueError: if the output exists, but was not made from this input and request.
        """
        if not self.target.exists():
            return None
        try:
            saved = json.loads(self.path.read_bytes())
            if "result" not in saved:  # a run was stopped just as it had written the output
                is_same = saved["request"] == self.request and _matches(self.source, saved["input"])
                if is_same:
                    return None
                cause = "another run began it"
            elif not _matches(self.source, saved["input"]):
                cause = f"it was not made from {self.source}"
            elif not _matches(self.target, saved["output"]):
                cause = "it has been changed since it was made"
            elif other := [
                k for k, value in self.request.items() if saved["request"].get(k) != value
            ]:
                cause = f"it was made with another {other[0]}"
            elif field not in (None, saved["result"]["field"]):
                cause = "it was made with another field"
            elif not {*self._neighbours()} <= {*saved["neighbours"]}:
                return None
            else:
                return dict(saved["result"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            cause = (
                "no earlier run made it" if self.source.exists() else f"{self.source} is missing"
            )
        raise ValueError(f"{self.target}: it exists, but {cause}; --force replaces it")

    def begin(self) -> None:
        self._input = _fingerprint(self.source)
        self._write({})

    def finish(self, result: dict[str, Any]) -> None:
        self._write(
            {
                "output": _fingerprint(self.target),
                "neighbours": self._neighbours(),
                "result": result,
            }
        )

    def _neighbours(self) -> list[str]:
        return [f"{path.name} {_stamp(path)[:2]}" for path in self.beside]

    def _write(self, more: dict[str, Any]) -> None:
        self.path.parent.mkdir(exist_ok=True)
        with atomic_output(self.path, overwrite=True) as file:
            file.write(json.dumps({"request": self.request, "input": self._input} | more).encode())


def _fingerprint(path: Path) -> dict[str, Any]:
    return {"stamp": _stamp(path), "sha256": digest(path)}


def _matches(path: Path, fingerprint: dict[str, Any]) -> bool:
    """Whether a file still has its fingerprint. It is hashed only if its stamp has changed."""
    return bool(_stamp(path) == fingerprint["stamp"] or digest(path) == fingerprint["sha256"])


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def digest(path: Path) -> str:
    total = hashlib.sha256()
    with path.open("rb") as file:
        while data := file.read(1 << 20):
            total.update(data)
    return total.hexdigest()
