"""CI must not pass because a test did not run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SKIPS = {
    "call": "def test_it():\n    pytest.skip({!r})",
    "mark": "@pytest.mark.skip(reason={!r})\ndef test_it():\n    pass",
    "module": "pytest.skip({!r}, allow_module_level=True)",
}


@pytest.mark.parametrize(
    ("how", "reason", "stage", "fails"),
    [
        *((how, "there is no device", "run", True) for how in SKIPS),
        ("call", "see `.ci/full page`", "page", True),
        ("call", "see `.ci/full page`", "run", False),
        ("call", "there is no device", "", False),
    ],
)
def test_a_skip_fails_ci_unless_another_stage_runs_the_test(tmp_path, how, reason, stage, fails):
    folder = tmp_path / "tests/python"
    folder.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("conftest.py"), folder)
    (folder / "test_skip.py").write_text("import pytest\n" + SKIPS[how].format(reason))
    result = subprocess.run(
        [sys.executable, "-m", "pytest"],
        cwd=folder,
        env=os.environ | {"EDGEWISE_CI_STAGE": stage, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert (result.returncode != 0) == fails, result.stdout
    assert ("it must run here" in result.stdout) == fails


def test_the_cpp_tests_fail_ci_without_opencl():
    tests = Path(__file__).resolve().parents[2] / "build/dev/tests/edgewise_tests"
    for stage, code in [("run", 1), ("sanitize", 0)]:
        settings = {"EDGEWISE_CI_STAGE": stage, "EDGEWISE_OPENCL_LIBRARY": "none"}
        result = subprocess.run(
            [tests, "--gtest_filter=GpuTest.*"], env=os.environ | settings, capture_output=True
        )
        assert result.returncode == code, result.stdout
