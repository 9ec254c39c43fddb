"""An output is what its name says."""

import json

import onnx
import pytest

import edgewise as ew
from models import Graph
from oracle import noise, weights

SAMPLES = [{"x": noise(seed, 1, 16)} for seed in range(64)]
FOREIGN = (
    ".dlc .DLC .tflite .ort .pte .engine .gguf .pt .pb .h5 .safetensors .mlmodel .npy .onnx.gz"
)


@pytest.fixture
def model(tmp_path):
    g = Graph(x=(1, 16))
    return g.save(tmp_path / "model.onnx", g("Relu", g("MatMul", "x", weights(0, 16, 8))))


@pytest.fixture
def session(model):
    session = ew.Session(model, threads=1, profile=True)
    session.run(SAMPLES[0])
    return session


@pytest.mark.parametrize(
    ("write", "extension", "others"),
    [
        (ew.compile, ".ewm", ".onnx .Onnx .mlpackage .json .txt"),
        (lambda m, o: ew.export(m, o, "htp", compiler=False), ".onnx", ".ewm .EWM .mlpackage/"),
        (lambda m, o: ew.export(m, o, "ane"), ".mlpackage", ".onnx .ewm .dlc/"),
        (lambda m, o: ew.quantize(m, o, SAMPLES), ".onnx", ".mlpackage .html"),
    ],
    ids=["compile", "htp", "ane", "quantize"],
)
def test_a_model_is_not_written_under_another_formats_name(
    tmp_path, model, write, extension, others
):
    for other in f"{FOREIGN} {others}".split():
        with pytest.raises(ew.Error, match=f"out{other}: the name says .* name in {extension}"):
            write(model, f"{tmp_path}/out{other}")
    assert list(tmp_path.iterdir()) == [model]
    for name in (f"out{extension}", f"loud{extension.upper()}", "plain", "v1.2", "a.dlc.bin"):
        write(model, tmp_path / name)
        assert (tmp_path / name).exists()


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("compile -o m.dlc", "export --target htp --compiler on -o NAME.onnx"),
        ("export --target htp -o m.dlc", "also writes NAME.dlc"),
        ("quantize --input-list absent.txt -o m.dlc", "export --target htp"),
        ("compile -o m.mlpackage", "export --target ane"),
        ("export --target htp -o m.ewm", "edgewise compile"),
        ("compile -o m.ewm --tune --tune-cache cache.onnx", "in .json"),
        ("bench --profile p.html", "edgewise report --html"),
        ("bench --profile p.csv", "edgewise report --csv"),
        ("quantize --input-list absent.txt -o q.onnx --html page.pdf", "in .html"),
        ("quantize --input-list absent.txt -o q.onnx --encodings-out e.dlc", "in .json"),
    ],
)
def test_the_refusal_names_the_right_command(cli, tmp_path, model, command, advice):
    name, *flags = command.split()
    result = cli(name, model, *flags, code=1, cwd=tmp_path)
    assert advice in result.stderr
    assert result.stdout == ""
    assert list(tmp_path.iterdir()) == [model]


def test_quantize_writes_a_container_for_any_letter_case(tmp_path, model):
    ew.quantize(model, tmp_path / "q.EWM", SAMPLES)
    ew.quantize(model, tmp_path / "q.ONNX", SAMPLES)
    assert (tmp_path / "q.EWM").read_bytes().startswith(b"\x89EWM")
    onnx.checker.check_model(onnx.load_from_string((tmp_path / "q.ONNX").read_bytes()))


def test_a_link_does_not_lend_its_name(tmp_path, model):
    (tmp_path / "real.tflite").write_text("mine")
    (tmp_path / "link.ewm").symlink_to("real.tflite")
    with pytest.raises(ew.Error, match=r"link.ewm is a link: .*real.tflite: the name says"):
        ew.compile(model, tmp_path / "link.ewm")
    assert (tmp_path / "real.tflite").read_text() == "mine"


def test_profiles_and_reports(cli, tmp_path, session, files_under):
    session.save_profile(tmp_path / "p.txt")
    assert json.loads((tmp_path / "p.txt").read_text())["plans"]
    before = files_under(tmp_path)
    for name in ("p.csv", "x.npy", "other.onnx"):
        with pytest.raises(ew.Error, match="the output is JSON"):
            session.save_profile(tmp_path / name)
    for flags in ("--csv r.html", "--csv r.xlsx", "--trace r.csv", "--csv r.csv --html r.json"):
        result = cli("report", "p.txt", *flags.split(), code=1, cwd=tmp_path)
        assert f"{flags.split()[-1]}: the name says" in result.stderr
    assert files_under(tmp_path) == before
