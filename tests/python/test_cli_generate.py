"""The commands on language models."""

import json

import pytest

import edgewise as ew
from decoders import TEXT, Decoder
from exit_codes import INPUT, UNSUPPORTED, USAGE


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Decoder(tied=False).save(tmp_path_factory.mktemp("decoder"))


@pytest.fixture(scope="module")
def container(cli, folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("container") / "m.ewm"
    cli("compile", folder, "-o", path)
    return path


def text_of(result):
    return json.loads(result.stdout)["text"]


def test_generate_gives_what_python_does(cli, folder, container):
    generator = ew.Generator(folder)
    text = "".join(generator.generate("An object", 9))
    assert cli("generate", folder, "--prompt", "An object", "--max-tokens", 9).stdout == text + "\n"
    flags = ["--temperature", 0.9, "--top-k", 20, "--top-p", 0.9, "--seed", 3, "--stop-token", 7]
    drawn = generator.generate("é", 64, 0.9, top_k=20, top_p=0.9, seed=3, stop_tokens=[7])
    assert text_of(cli("generate", container, "--prompt", "é", *flags, "--json")) == "".join(drawn)


def test_generate_answers_a_chat(cli, container):
    messages = [{"role": "system", "content": 'Be "brief".'}, {"role": "user", "content": "Hi"}]
    flags = ["--chat", "--system", messages[0]["content"], "--prompt", "Hi", "--json"]
    assert text_of(cli("generate", container, *flags)) == "".join(
        ew.Generator(container).chat(messages)
    )


def test_a_full_context_keeps_the_text_so_far(cli, container):
    result = cli("generate", container, "--prompt", "a", "--context", 9, "--json", code=INPUT)
    assert text_of(result) and "--context" in result.stderr


def test_bench_and_its_profiles_tell_the_phases_apart(cli, container, tmp_path):
    flags = ["--prefill", 9, "--decode", 4, "--runs", 2, "--profile", tmp_path / "p.json", "--json"]
    result = json.loads(cli("bench", container, *flags).stdout)
    assert result["prefill_tokens_per_second"] > 0 and result["decode_tokens_per_second"] > 0
    prefill, decode = (tmp_path / f"p.{phase}.json" for phase in ("prefill", "decode"))
    assert "cached_attention" in cli("report", decode).stdout
    for path, tokens in [(prefill, 9), (decode, 1)]:
        plans = json.loads(path.read_text())["plans"]
        assert {each["plan"]["inputs"][0]["shape"][0] for each in plans} == {tokens}


def test_inspect_shows_the_plan(cli, folder, container):
    for model in (folder, container):
        assert "cached_attention" in cli("inspect", model).stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_quantize_reports_its_quality(encoding, cli, folder, tmp_path):
    (tmp_path / "text.txt").write_text(TEXT[:9000], encoding, newline="\r\n")
    flags = ["--weight-bits", 4, "--calibration-text", tmp_path / "text.txt"]
    report = cli("quantize", folder, "-o", tmp_path / "m.ewm", *flags).stdout
    assert "KL divergence" in report and "perplexity" in report
    ew.quantize(folder, tmp_path / "same.ewm", [TEXT[:9000]], weight_bits=4)
    logits = (ew.Generator(tmp_path / name).feed([5, 6]) for name in ("m.ewm", "same.ewm"))
    assert next(logits).tolist() == next(logits).tolist()


def test_mistakes_are_explained(cli, folder, container, tmp_path):
    output = ["-o", tmp_path / "m.ewm"]
    for arguments, code, message in [
        (["generate", container, "--prompt", "a " * 500], INPUT, "the context is full"),
        (["generate", container, "--chat", "--prompt", "\udcff"], INPUT, "not UTF-8"),
        (["generate", container, "--prompt", "a", "--system", "b"], USAGE, "--chat"),
        (["generate", tmp_path / "absent", "--prompt", "a"], INPUT, "absent"),
        (["run", container], INPUT, "edgewise generate"),
        (["compile", folder, *output, "--tune"], INPUT, "without tuning"),
        (["compile", folder, *output, "--runtime", "gpu"], UNSUPPORTED, "runs on the CPU"),
        (["quantize", folder, *output, "--method", "minmax"], USAGE, "not for a language model"),
        (["quantize", container, *output], INPUT, "folder"),
    ]:
        assert message in cli(*arguments, code=code).stderr, arguments
    assert not list(tmp_path.iterdir())
