"""Gives back to saved settings what JSON cannot hold."""

from typing import Any


def with_tuples(table: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}


def by_code(table: dict[Any, Any]) -> dict[int, Any]:
    return {int(code): value for code, value in table.items()}
