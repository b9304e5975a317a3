"""Settings are frozen dataclasses, which a recipe states and a model saves."""

from typing import Any, ClassVar


class Settings:
    """The base of a recipe's tables. It configures pydantic, which prediction never imports."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid", "allow_inf_nan": False}


def with_tuples(table: dict[str, Any]) -> dict[str, Any]:
    """Turn a JSON table's lists back into tuples."""
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}


def by_code(table: dict[Any, Any]) -> dict[int, Any]:
    """Turn a JSON table's string keys back into integer codes."""
    return {int(code): value for code, value in table.items()}
