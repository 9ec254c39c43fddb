"""`quantize` on language models."""

import numpy as np
import pytest

import edgewise as ew
from decoders import TEXT, Decoder, divergence, fed_in_parts, reference_logits, trained_tokenizer

CALIBRATION, OTHER_IDS = TEXT[:-3000], trained_tokenizer().encode(TEXT[-3000:]).ids[:256]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Decoder().save(tmp_path_factory.mktemp("decoder"))


def error_of(container, folder):
    logits = fed_in_parts(ew.Generator(container), OTHER_IDS, 100, 1, 1)
    return divergence(logits, reference_logits(folder, OTHER_IDS))


@pytest.mark.parametrize(
    "spelling",
    [{}, {"tied": False, "mlp": "halves", "attention": "packed"}, {"softcap": 1.5, "mlp": "gelu"}],
    ids=str,
)
def test_more_bits_and_calibration_each_bring_it_nearer(spelling, tmp_path):
    folder, output = Decoder(**spelling).save(tmp_path / "folder"), tmp_path / "m.ewm"
    errors, sizes = [], []
    for bits, samples in [(4, None), (4, [CALIBRATION]), (8, None)]:
        sizes.append(ew.quantize(folder, output, samples, weight_bits=bits)["bits_per_weight"])
        errors.append(error_of(output, folder))
    nearest, calibrated, wide = errors
    assert wide < 0.05 * nearest and calibrated < 0.8 * nearest and nearest < 0.3
    assert sizes[0] <= sizes[1] < 1.031 * sizes[0] < sizes[2]


def test_the_report_tells_what_the_container_does(folder, tmp_path):
    report = ew.quantize(folder, tmp_path / "m.ewm", iter([CALIBRATION]), weight_bits=4)
    assert report["calibration_tokens"] > report["held_out_tokens"] > 0
    assert 0.7 < report["quality"]["kl_divergence"] / error_of(tmp_path / "m.ewm", folder) < 1.4
    assert report["quality"]["kl_divergence"] < report["nearest_quality"]["kl_divergence"]
    logits = reference_logits(folder, OTHER_IDS)[:-1].astype(np.float64)
    surprise = np.log(np.exp(logits).sum(-1)) - logits[np.arange(len(logits)), OTHER_IDS[1:]]
    assert np.log(report["float_perplexity"]) == pytest.approx(surprise.mean(), rel=0.1)


def test_block_kernels_give_the_same_bits_however_the_tokens_come(folder, tmp_path):
    ew.quantize(folder, tmp_path / "m.ewm", weight_bits=4)
    whole = fed_in_parts(ew.Generator(tmp_path / "m.ewm", threads=1), OTHER_IDS)
    parts = fed_in_parts(ew.Generator(tmp_path / "m.ewm", threads=3), OTHER_IDS, 7, *[1] * 70)
    assert np.array_equal(whole, parts)


def test_bad_requests_are_named_and_write_nothing(folder, tmp_path, files_under):
    output, before = tmp_path / "m.ewm", files_under(folder)
    for arguments, message in [
        ({"weight_bits": 3}, "4 or 8"),
        ({"samples": ["Too short."]}, "has only"),
        ({"samples": [{"x": np.zeros(1)}]}, "must be a str"),
        ({"samples": []}, "text"),
        ({"target": "htp"}, "target is not for a language model"),
        ({"output": folder / "tokenizer.json"}, "tokenizer.json"),
    ]:
        with pytest.raises(ew.InputError, match=message):
            ew.quantize(folder, **{"output": output, **arguments})
    assert not output.exists() and files_under(folder) == before
