"""Fixtures for all Python tests."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

ROOT = Path(__file__).resolve().parents[2]


def fail_unplanned_skip(report):
    """In CI, a test may skip only if its reason names the other stages that run it."""
    stage = os.environ.get("EDGEWISE_CI_STAGE")
    if stage and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        stages = re.findall(r"`\.ci/full (\w+)`", reason)
        if not stages or stage in stages:
            report.outcome, report.longrepr = "failed", f"it must run here. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_unplanned_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_unplanned_skip((yield))


@pytest.fixture(scope="session")
def cli_path():
    """The `edgewise` command: the one that EDGEWISE_CLI names, or else the dev preset's."""
    path = Path(os.environ.get("EDGEWISE_CLI", ROOT / "build/dev/edgewise")).resolve()
    if not path.is_file():
        pytest.fail(f"{path} does not exist; run scripts/test, or set EDGEWISE_CLI")
    return path


@pytest.fixture(scope="session")
def cli(cli_path):
    """Runs the command, checks that it exits with `code` (or one of them), and returns it."""

    def cli(*args, code=0, **options):
        command = [str(part) for part in (cli_path, *args)]
        result = subprocess.run(
            command, capture_output=True, encoding="utf-8", errors="replace", timeout=300, **options
        )
        codes = code if isinstance(code, tuple) else (code,)
        assert result.returncode in codes, f"{shlex.join(command)}\n{result.stdout}{result.stderr}"
        return result

    return cli


@pytest.fixture(scope="session")
def files_under():
    """Takes a snapshot of a folder, to show that a failure changed nothing in it."""
    return lambda folder: {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
