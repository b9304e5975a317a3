import os
import time

import pytest
import torch
from inputs import OUTPUT, SOURCE
from threadpoolctl import threadpool_limits

import gridproj

TABLES = []
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed command has its bytecode


@pytest.fixture(autouse=True)
def one_thread():
    OUTPUT.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield


@pytest.fixture
def race():
    """Times calls in turn, so that all meet the same machine, and gives their median seconds."""

    def run(calls, rounds):
        seconds = {name: [] for name in calls}
        for _ in range(rounds):
            for name, call in calls.items():
                start = time.perf_counter()
                call()
                seconds[name].append(time.perf_counter() - start)
        return {name: sorted(times)[len(times) // 2] for name, times in seconds.items()}

    return run


@pytest.fixture
def report():
    """Takes a title and a table's rows, the first being its header, and prints them at the end."""
    return lambda title, rows: TABLES.append((title, [[str(cell) for cell in r] for r in rows]))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section(f"{SOURCE}, {gridproj.SIMD} build")
    for title, rows in TABLES:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        terminalreporter.line(f"\n{title}\n")
        for row in rows[0], ["-" * width for width in widths], *rows[1:]:
            terminalreporter.line(f"| {' | '.join(map(str.ljust, row, widths))} |")
