"""Fixtures for all Python tests."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def cli_path():
    """The `edgewise` command: the one that EDGEWISE_CLI names, or else the dev preset's."""
    path = Path(os.environ.get("EDGEWISE_CLI", ROOT / "build/dev/edgewise")).resolve()
    if not path.is_file():
        pytest.fail(f"{path} does not exist; run scripts/test, or set EDGEWISE_CLI")
    return path


@pytest.fixture(scope="session")
def cli(cli_path):
    """Runs the command, checks its exit code, and returns the finished process."""

    def cli(*args, code=0, **options):
        command = [str(part) for part in (cli_path, *args)]
        result = subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", timeout=300, **options
        )
        assert result.returncode == code, f"{shlex.join(command)}\n{result.stdout}{result.stderr}"
        return result

    return cli
