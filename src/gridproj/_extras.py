"""Checks that the `nn` extra is installed, and says how to install it if not."""

from importlib.util import find_spec


def require_nn(*modules: str) -> None:
    missing = [name for name in modules if find_spec(name) is None]
    if missing:
        raise ModuleNotFoundError(
            f"the networks need {' and '.join(missing)}; in a checkout of gridproj, run: "
            'pip install ".[nn]"',
            name=missing[0],
        )
