"""Settings are frozen dataclasses, which a recipe states and a model saves."""

from typing import Any, ClassVar


class Settings:
    """Tells pydantic how to check a subclass, without importing it: prediction has no need to."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "allow_inf_nan": False}


def with_tuples(table: dict[str, Any]) -> dict[str, Any]:
    """JSON has only lists."""
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}


def by_code(table: dict[Any, Any]) -> dict[int, Any]:
    """JSON's keys are only text."""
    return {int(code): value for code, value in table.items()}
