import subprocess
import sys


def run(folder, *arguments):
    command = [sys.executable, "-m", "gridproj", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def assert_one_line_error(result, *words):
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert all(word in result.stderr for word in words), result.stderr
