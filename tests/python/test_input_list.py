"""`run --input-list`, on lists as SNPE's users have them."""

import json
import os

import numpy as np
import pytest
from PIL import Image

from models import Graph
from oracle import noise

SHAPE = (1, 6, 4)


@pytest.fixture
def run(cli, tmp_path):
    """Runs a model on a list in the folder `data`, from the folder above it."""
    (tmp_path / "data").mkdir()

    def run(model, text, *flags, code=0):
        (tmp_path / "data/list.txt").write_bytes(text.encode() if isinstance(text, str) else text)
        arguments = ["--input-list", "data/list.txt", "--output-dir", "out", *flags]
        return cli("run", model, *arguments, code=code, cwd=tmp_path)

    return run


@pytest.fixture
def save(tmp_path):
    """Writes different noise for each name, into the folder `data`."""

    def save(name, shape=SHAPE):
        path, array = tmp_path / "data" / name, noise(list(name.encode()), *shape)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, array) if name.endswith(".npy") else array.tofile(path)
        return array

    return save


@pytest.fixture
def results(tmp_path):
    def results(name="y"):
        count = len(list((tmp_path / "out").glob("Result_*")))
        paths = (tmp_path / f"out/Result_{i}/{name}.raw" for i in range(count))
        return [np.fromfile(path, np.float32).tolist() for path in paths]

    return results


def flat(*arrays):
    return [array.ravel().tolist() for array in arrays]


@pytest.fixture
def negate(tmp_path):
    g = Graph(x=SHAPE)
    return g.save(tmp_path / "negate.onnx", g("Neg", "x", name="y"), g("Abs", "x", name="z"))


@pytest.fixture
def subtract(tmp_path):
    g = Graph(**{"a": SHAPE, "input b:0": SHAPE})
    return g.save(tmp_path / "subtract.onnx", g("Sub", "a", "input b:0", name="y"))


@pytest.mark.parametrize(
    "text",
    [
        "one.raw\nmy größe/two #2.npy",
        "\ufeffone.raw\r\n\r\n  my größe/two #2.npy \r\n\r\n",
        "one.raw\nmy größe/two #2.npy\n".encode("utf-16"),
        'data/one.raw\n"my größe\\two #2.npy"\n',
        "x:=one.raw\nx:=my größe/two #2.npy\n",
        "#last_layer\none.raw\n# one.raw\nmy größe/two #2.npy\n",
    ],
)
def test_each_line_gives_a_result(run, save, results, negate, text):
    one, two = save("one.raw"), save("my größe/two #2.npy")
    run(negate, text)
    assert results() == flat(-one, -two)


@pytest.mark.parametrize(
    "line",
    [
        "a:=left one.raw input b:0:=right one.raw",
        "input b:0:=right one.raw\ta:='left one.raw'",
        "left one.raw right one.raw",
        '"left one.raw"  "right one.raw"',
    ],
)
def test_a_line_fills_several_inputs(run, save, results, subtract, line):
    difference = save("left one.raw") - save("right one.raw")
    run(subtract, line)
    assert results() == flat(difference)


def test_a_percent_line_chooses_the_outputs(run, save, negate, tmp_path):
    save("one.raw")
    report = json.loads(run(negate, "%z\none.raw", "--json").stdout)
    assert [path.name for path in (tmp_path / "out/Result_0").iterdir()] == ["z.raw"]
    assert report["results"][0]["source"] == "data/list.txt, line 2"


@pytest.mark.parametrize("items", [1, 2])
def test_lines_fill_a_fixed_batch(run, save, results, tmp_path, items):
    g = Graph(x=(2, 5))
    arrays = [save(f"{i}.raw", (items, 5)) for i in range(3)]
    run(g.save(tmp_path / "m.onnx", g("Neg", "x", name="y")), "0.raw\n1.raw\n2.raw")
    assert results() == flat(*(-array for array in arrays))


def test_a_folder_is_read_in_order(cli, save, results, negate, tmp_path):
    second, first = save("b.raw"), save("a/z.npy")
    (tmp_path / "data/._b.raw").write_text("a resource fork")
    (tmp_path / "data/notes.txt").write_text("not a sample")
    cli("run", negate, "--input-list", tmp_path / "data", "--output-dir", tmp_path / "out")
    assert results() == flat(-first, -second)


class TestFolders:
    @pytest.fixture
    def run_folder(self, cli, negate, tmp_path):
        def run_folder(output="out", folder="data", model=negate, code=0):
            flags = "--input-list", folder, "--output-dir", output, "--json"
            result = cli("run", model, *flags, code=code, cwd=tmp_path)
            lines = json.loads(result.stdout)["results"] if code == 0 else []
            return [line["source"] for line in lines], result.stderr

        return run_folder

    def test_photos_are_read_by_any_name_or_named(self, run_folder, save, tmp_path):
        g = Graph(x=(1, 3, 4, 4))
        model = g.save(tmp_path / "m.onnx", g("Neg", "x"))
        read = {"a.jfif": "JPEG", "b.JPE": "JPEG", "c": "PNG", "d.download": "JPEG"}
        named = {"e.webp": "WEBP", "f.BMP": "BMP", "g.tiff": "TIFF", "h": "GIF", ".i.png": "PNG"}
        (tmp_path / "data").mkdir()
        for name, kind in (read | named).items():
            Image.new("RGB", (4, 4)).save(tmp_path / "data" / name, kind)
        for i in range(50):
            (tmp_path / f"data/{i}.txt").write_text("a label")
        save("j.bin"), save(".cache/k.raw")
        (tmp_path / "data/l.jpg").symlink_to("gone.jpg")
        os.mkfifo(tmp_path / "data/m.png")

        sources, notices = run_folder(model=model)
        assert sources == [f"data/{name}" for name in read]
        for name in [*named, "0.txt", "j.bin", ".cache", "l.jpg", "m.png"]:
            assert f"'data/{name}'" in notices
        assert "and 30 more" in notices

    def test_a_folder_without_samples_names_what_it_holds(self, run_folder, save):
        save("cat.heic")
        assert "'data/cat.heic'" in run_folder(code=1)[1]

    def test_linked_folders_are_read_once(self, run_folder, save, tmp_path):
        save("real/a.raw"), save("../far/b.raw"), save("../beside.raw")
        links = {"data/far": "../far", "data/alias": "real", "data/up": "..", "far/back": "../data"}
        for link, target in (links | {"data/self": "self"}).items():
            (tmp_path / link).symlink_to(target)
        sources, notices = run_folder()
        assert sources == ["data/far/b.raw", "data/real/a.raw"]
        for name in ("alias", "up", "far/back", "self"):
            assert f"'data/{name}'" in notices

    @pytest.mark.parametrize("output", ["data/out", "data/../data/a/out/", "data", "link"])
    def test_results_are_not_read_as_samples(self, run_folder, save, tmp_path, output):
        save("x.raw")
        (tmp_path / "data/target").mkdir()
        (tmp_path / "link").symlink_to("data/target")
        for folder in (output, output, "elsewhere"):
            assert run_folder(folder)[0] == ["data/x.raw"]
        (tmp_path / output / ".edgewise-results").unlink()
        assert run_folder(output)[0] == ["data/x.raw"]

    def test_results_without_a_record_are_named(self, run_folder, save):
        save("x.raw"), save("old/Result_0/y.raw"), save("Result_1/head/y.npy")
        sources, notices = run_folder()
        assert sources == ["data/x.raw"]
        assert "'data/Result_1/head/y.npy', 'data/old/Result_0/y.raw'" in notices

    def test_a_folder_of_nothing_but_results_is_read(self, run_folder, save):
        save("x.raw")
        run_folder("first")
        assert run_folder("second", "first")[0] == ["first/Result_0/y.raw", "first/Result_0/z.raw"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "list.txt: the list names no files"),
        ("#layer\n\n", "list.txt: the list names no files"),
        ("one.raw\n\nabsent.raw", "line 3: there is no file 'absent.raw'"),
        ("one.raw\nshort.raw", "line 2: data/short.raw: it has 8 bytes"),
        ("one.raw\nbroken.jpg", "line 2: data/broken.jpg"),
        ("one.raw 7", "line 1: it has more than a path for each of 'x': '7' is left over"),
        ("image:=one.raw", "line 1: the model has no input 'image'; it takes 'x'"),
        ("x:=one.raw x:=one.raw", "line 1: input 'x' is given twice"),
        ("x:=", "line 1: a path is missing"),
        ("twin.raw", "line 1: 'twin.raw' is both in the working folder and beside the list"),
        ("%inner\none.raw", "names 'inner', but the model's outputs are 'y'"),
    ],
)
def test_a_bad_line_is_named_before_anything_is_written(run, save, negate, tmp_path, text, message):
    save("one.raw"), save("short.raw", (2,)), save("twin.raw"), save("../twin.raw")
    (tmp_path / "data/broken.jpg").write_bytes(b"\xff\xd8\xff\xe0 and no more")
    assert message in run(negate, text, code=1).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [("a:=one.raw", "input 'input b:0' is missing"), ("one.raw", "a path for each of 'a', 'input")],
)
def test_a_missing_input_is_named(run, save, subtract, line, message):
    save("one.raw")
    assert message in run(subtract, line, code=1).stderr


def test_a_list_excludes_single_inputs(run, negate):
    assert "excludes" in run(negate, "one.raw", "--input", "x.npy", code=2).stderr
