"""Imports point only towards the foundations, as docs/architecture.md lists them."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src/gridproj"
ORDER = [
    "projection",
    "",
    "io",
    "features",
    "nn",
    "inference",
    "evaluation",
    "datasets",
    "training",
    "cli",
]
WITH_TORCH = ("torch_runtime.py", "torch_graphs.py")


def imports(node):
    """The modules that run-time code imports."""
    if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test):
        return
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{each.name}" for each in node.names)
    elif isinstance(node, ast.Import):
        yield from (each.name for each in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child)


@pytest.mark.parametrize("layer", ORDER)
def test_a_layer_imports_none_after_it(layer):
    paths = (SOURCE / layer).rglob("*.py") if layer else SOURCE.glob("[!_]*.py")
    later = tuple(f"gridproj.{name}." for name in ORDER[ORDER.index(layer) + 1 :] if name)
    for path in paths:
        found = [f"{name}." for name in imports(ast.parse(path.read_text()))]
        assert [name for name in found if name.startswith(later)] == [], path
        if layer in ("features", "inference", "evaluation") and path.name not in WITH_TORCH:
            assert not any(name.startswith(("torch.", "gridproj.nn.")) for name in found), path
        assert layer != "nn" or not any(name.startswith("numpy.") for name in found), path
