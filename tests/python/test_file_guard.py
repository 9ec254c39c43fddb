"""No output replaces a file that the same command reads, or another of its outputs."""

import os
import shutil

import numpy as np
import onnx
import pytest

import edgewise as ew
from models import Graph
from native import build_plugin
from oracle import noise, weights

X = noise(0, 1, 32)
QUANTIZE = "quantize model --input-list list"
PLUGIN = """
static const char* same(const ew_node* node, ew_operand* outputs, size_t* count) { return NULL; }
static const char* rest(const ew_node* node, int64_t first, int64_t end) { return NULL; }
static const ew_op op = {.name = "com.example.Idle", .infer = same, .run = rest};
static const ew_plugin plugin = {.abi = EW_PLUGIN_ABI, .ops = &op, .op_count = 1};
const ew_plugin* edgewise_plugin(void) { return &plugin; }
"""


def save_model(path, location):
    g = Graph(x=X.shape)
    model = g.model(g("Relu", g("MatMul", "x", weights(0, 32, 32))))
    (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, "protobuf", save_as_external_data=True, location=location)
    return path


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """No name has an extension, so that nothing is refused for its name alone."""
    folder = tmp_path_factory.mktemp("originals")
    session = ew.Session(save_model(folder / "model", "weights"), threads=1, profile=True)
    session.run({"x": X})
    (folder / "results").mkdir()
    session.save_profile(folder / "results")
    ew.compile(folder / "model", folder / "container")
    for name in ("sample", "last", "a=b"):
        with (folder / name).open("wb") as file:
            np.save(file, X)
    (folder / "list").write_text("sample\n" * 63 + "last\n")
    (folder / "overrides").write_text("{}")
    (folder / "encodings").write_text('{"activation_encodings": {}, "param_encodings": {}}')
    build_plugin(folder / "plugin", PLUGIN)
    return folder


@pytest.fixture
def folder(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "work")


@pytest.mark.parametrize(
    ("command", "victims"),
    [
        ("compile model --plugin plugin -o", "model weights plugin"),
        ("compile container -o", "container"),
        ("compile model --profile results -o", "results/profile.json"),
        ("compile model -o new --tune --tune-cache", "model weights"),
        ("bench model --plugin plugin --input sample --profile", "model weights sample plugin"),
        ("bench container --input x=a=b --profile", "container a=b"),
        ("export model --target htp --compiler off -o", "model weights"),
        ("export model --target htp --profile sample -o", "sample"),
        (f"{QUANTIZE} --overrides overrides -o", "model weights list sample last overrides"),
        (f"{QUANTIZE} --encodings-in encodings -o new --encodings-out", "weights last encodings"),
        (f"{QUANTIZE} -o new --html", "model weights list last"),
        ("report results --trace", "results/profile.json"),
    ],
)
def test_an_input_is_spared_however_it_is_named(cli, folder, files_under, command, victims):
    (folder.parent / "alias").symlink_to(folder)
    for i, victim in enumerate(victims.split()):
        (folder / f"soft{i}").symlink_to(victim)
        os.link(folder / victim, folder / f"hard{i}")
        before = files_under(folder)
        for name in (victim, f"../alias/results/../{victim}", f"soft{i}", f"hard{i}"):
            message = cli(*command.split(), name, code=1, cwd=folder).stderr
            assert f"{name}: it is " in message
            assert "name another output" in message
        assert files_under(folder) == before


@pytest.mark.parametrize(
    "command",
    [
        "compile model -o new --tune --tune-cache",
        "report results --csv new --html",
        f"{QUANTIZE} -o new --encodings-out",
        f"{QUANTIZE} -o q --encodings-out new --html",
    ],
)
def test_two_outputs_do_not_share_a_file(cli, folder, command):
    (folder / "here").symlink_to(".")
    for name in ("new", "./new", "here/new", folder / "new"):
        assert "two outputs" in cli(*command.split(), name, code=1, cwd=folder).stderr
    assert not (folder / "new").exists()


@pytest.mark.parametrize(
    ("location", "write"),
    [
        ("q.encodings.json", lambda m, o: ew.quantize(m, o, [{"x": X}], target="htp")),
        ("q.conv.onnx", lambda m, o: ew.export(m, o, "htp", compiler=False, variants=True)),
        ("q/Data/weights", lambda m, o: ew.export(m, o, "ane")),
        ("q-2of2.mlpackage/Data/weights", lambda m, o: ew.export(m, o, "ane", packages=2)),
        ("q.conv.mlpackage/weights", lambda m, o: ew.export(m, o, "ane", variants=True)),
    ],
    ids=["encodings", "htp-variant", "package", "part", "ane-variant"],
)
def test_implied_files_and_folders_spare_the_weights(tmp_path, files_under, location, write):
    model = save_model(tmp_path / "model.onnx", location)
    before = files_under(tmp_path)
    with pytest.raises(ew.Error, match="holds the model's weights"):
        write(model, tmp_path / "q")
    assert files_under(tmp_path) == before


def test_a_container_is_not_replanned_onto_itself(folder):
    with pytest.raises(ew.Error, match="the model itself"):
        ew.compile(folder / "container", folder / "container")


def test_save_profile_spares_the_model_from_any_working_folder(folder, files_under, monkeypatch):
    monkeypatch.chdir(folder)
    session = ew.Session("model", threads=1, profile=True)
    session.run({"x": X})
    monkeypatch.chdir(folder / "results")
    (folder / "trap").mkdir()
    (folder / "trap/profile.json").symlink_to("../weights")
    before = files_under(folder)
    for name in ("../model", "../weights", "../trap"):
        with pytest.raises(ew.Error, match="name another output"):
            session.save_profile(name)
    assert files_under(folder) == before

    (folder / "model").unlink()
    for _ in range(2):
        session.save_profile("model")
    assert (folder / "results/model").read_text().startswith("{")
