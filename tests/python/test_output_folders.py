"""A run's results take the place of the last run's, whole or not at all, and of nothing else."""

import json
import os
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest

from exit_codes import OTHER
from models import Graph

RECORD = ".edgewise-results"
TABLE = np.arange(100, 110, dtype=np.int64)


@pytest.fixture
def out(tmp_path):
    """The output folder, beside look.onnx, whose y is TABLE[x], and a file i.raw for each i."""
    g = Graph(x=(np.int64, (1,)))
    g.save(tmp_path / "look.onnx", g("Gather", TABLE, "x", name="y"))
    for i in range(20):
        np.int64([i]).tofile(tmp_path / f"{i}.raw")
    return tmp_path / "out"


@pytest.fixture
def run(cli, out):
    def run(lines, *flags, model="look.onnx", code=0):
        names = (line if isinstance(line, str) else f"{line}.raw" for line in lines)
        (out.parent / "list.txt").write_text("\n".join(names))
        flags += "--input-list", "list.txt", "--output-dir", "out"
        return cli("run", model, *flags, code=code, cwd=out.parent).stderr

    return run


def names_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")} - {RECORD}


def value(path):
    return np.fromfile(path, np.int64).item()


def test_a_run_removes_what_the_last_one_wrote(cli, run, out):
    g = Graph(x=(np.int64, (1,)))
    other = g.save(out.parent / "other.onnx", g("Neg", "x", name="deep/er/z"))
    run([1, 2, 3], "--profile", "--output-format", "npy", model=other)
    run([4, 5])
    assert names_under(out) == {"Result_0", "Result_0/y.raw", "Result_1", "Result_1/y.raw"}
    cli("run", "look.onnx", "--input", "6.raw", "--output-dir", out, cwd=out.parent)
    assert names_under(out) == {"Result_0", "Result_0/y.raw"}
    assert value(out / "Result_0/y.raw") == TABLE[6]


def test_a_users_files_stay(run, out):
    run([1, 2, 3], "--output-format", "npy")
    mine = ["Result_0/notes.txt", "Result_1/truth.raw", "Result_2/y.npy", "Result_7/a.raw"]
    mine += ["profile.json", "Result_8"]
    for name in mine:
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("mine")
    (out / "Result_9").mkdir()
    notices = run([4])
    folders = {f"Result_{i}" for i in (0, 1, 2, 7, 9)}
    assert names_under(out) == {*mine, *folders, "Result_0/y.raw"}
    assert all((out / name).read_text() == "mine" for name in mine)
    assert "Result_7 is not of this run" in notices
    assert "profile.json is not of this run" in notices


def test_a_file_that_would_pass_for_a_result_is_refused(run, out, files_under):
    run([1, 2])
    (out / RECORD).unlink()
    before = files_under(out)
    assert "Result_1/y.raw: it would pass for a result" in run([3], code=1)
    assert files_under(out) == before
    run([3, 4])
    assert value(out / "Result_1/y.raw") == TABLE[4]


def test_only_a_profile_of_edgewises_is_replaced(run, out, files_under):
    run([1], "--profile")
    (out / RECORD).unlink()
    run([1], "--profile")
    (out / "profile.json").write_text('{"name": "Ada"}')
    before = files_under(out)
    assert "profile.json: the run's profile would replace it" in run([2], "--profile", code=1)
    assert files_under(out) == before


def test_a_list_that_fails_midway_changes_nothing(run, out, files_under):
    assert "line 3" in run([1, 2, 15], code=1)
    assert not out.exists()
    run([4, 5, 6, 7], "--profile")
    before = files_under(out)
    assert "line 3" in run([1, 2, 15], code=1)
    assert files_under(out) == before


def test_a_replaced_result_keeps_its_permissions(run, out):
    run([1])
    (out / "Result_0/y.raw").chmod(0o600)
    run([2])
    assert (out / "Result_0/y.raw").stat().st_mode & 0o777 == 0o600


def test_nothing_is_written_through_a_link(run, out):
    (out / "Result_0").mkdir(parents=True)
    (out / "Result_0/y.raw").symlink_to("../../9.raw")
    assert "Result_0/y.raw" in run([1], code=1)
    assert value(out / "Result_0/y.raw") == 9


class TestWhatIsRead:
    @pytest.fixture
    def refused(self, cli, out, files_under):
        def refused(*words):
            before = files_under(out.parent)
            result = cli("run", *words, "--output-dir", out, code=1, cwd=out.parent)
            assert "name another output" in result.stderr
            assert files_under(out.parent) == before

        return refused

    @pytest.mark.parametrize("line", ["out/Result_0/y.raw", "out/Result_2/y.raw", "alias.raw"])
    def test_earlier_results(self, run, refused, out, line):
        g = Graph(x=(np.int64, (1,)))
        model = g.save(out.parent / "negate.onnx", g("Neg", "x", name="y"))
        run([1, 2, 3], model=model)
        (out.parent / "alias.raw").symlink_to("out/Result_1/y.raw")
        (out.parent / "list.txt").write_text(f"1.raw\n{line}")
        refused(model, "--input-list", "list.txt")
        refused(model, "--input", line)

    def test_the_model_the_list_and_the_labels(self, refused, out):
        out.mkdir()
        profile = out / "profile.json"
        profile.write_bytes((out.parent / "look.onnx").read_bytes())
        refused(profile, "--input", "1.raw", "--profile")
        profile.write_text("1.raw")
        refused("look.onnx", "--input-list", profile, "--profile")
        refused("look.onnx", "--input", "1.raw", "--labels", profile, "--profile")

    def test_external_weights(self, refused, out):
        (out / "Result_0").mkdir(parents=True)
        place = {"location": "out/Result_0/y.raw", "size_threshold": 0}
        path = out.parent / "look.onnx"
        onnx.save(onnx.load(path), path, save_as_external_data=True, **place)
        refused(path, "--input", "1.raw")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_list_leaves_the_earlier_results(cli_path, run, out, files_under, stop):
    run([1, 2])
    before = files_under(out)
    (out.parent / "long.txt").write_text("3.raw\n" * 20_000)
    words = [cli_path, "run", "look.onnx", "--input-list", "long.txt", "--output-dir", out]

    def heed_ctrl_c():  # A shell's background jobs ignore it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(words, cwd=out.parent, preexec_fn=heed_ctrl_c) as process:
        while process.poll() is None and not any(out.glob(".*/5.tmp")):
            time.sleep(0.001)
        process.send_signal(stop)
    assert process.returncode == -stop
    if stop == signal.SIGKILL:
        assert before.items() <= files_under(out).items()
        run([1, 2])
    assert files_under(out) == before


@pytest.mark.parametrize(("ignores_it", "code"), [(False, -signal.SIGPIPE), (True, OTHER)])
def test_a_closed_pipe_leaves_the_earlier_results(
    cli_path, run, out, files_under, ignores_it, code
):
    run([1, 2])
    before = files_under(out)
    reader, writer = os.pipe()
    os.close(reader)
    words = [cli_path, "run", "look.onnx", "--input-list", "list.txt", "--output-dir", out]
    # Python itself ignores SIGPIPE.
    process = subprocess.run(words, cwd=out.parent, stderr=writer, restore_signals=not ignores_it)
    os.close(writer)
    assert process.returncode == code
    assert files_under(out) == before


def test_the_json_names_the_files_where_they_end_up(cli, out):
    flags = "--input", "1.raw", "--output-dir", "out", "--profile", "--runs", "1", "--json"
    report = json.loads(cli("run", "look.onnx", *flags, cwd=out.parent).stdout)
    assert report["outputs"][0]["file"] == "out/Result_0/y.raw"
    assert json.loads((out.parent / report["profile"]).read_text())["format"] == "edgewise-profile"
