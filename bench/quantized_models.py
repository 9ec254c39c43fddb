"""Published models for quantized.py: their inputs, and how their answers are compared."""

import io
import random
import subprocess
import wave
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from tokenizers import Tokenizer

Array = NDArray[Any]
Feed = dict[str, Array]
Outputs = list[Array]
#: The numerator and the denominator that one sample adds to a figure.
Score = tuple[float, float]

MINILM = "Xenova/all-MiniLM-L6-v2"
RATE = 16_000
LEAST_OVERLAP = 0.75
#: A box counts from the first score on, and may be found again with the second.
SURE, KEPT = 0.6, 0.5

SUBJECTS = ["The old ferry", "My neighbour", "A tired engineer", "Our committee", "The red fox"]
SUBJECTS += ["Every student", "This small company", "Her grandfather", "The night train"]
VERBS = ["quietly repaired", "never found", "is looking for", "will soon deliver", "has forgotten"]
VERBS += ["argued about", "painted", "could not afford", "wrote a letter about"]
OBJECTS = ["a wooden bridge", "seventeen apples", "the annual budget", "an empty harbour"]
OBJECTS += ["two broken violins", "the weather report", "a map of Portugal", "fresh bread"]
ENDINGS = ["", "", " before sunrise", " in 1987", ", although nobody asked", " during the storm"]
ENDINGS += [" because the road was closed", " while the children slept upstairs"]


def sentence(seed: int) -> str:
    pick = random.Random(seed).choice
    return f"{pick(SUBJECTS)} {pick(VERBS)} {pick(OBJECTS)}{pick(ENDINGS)}."


def speech(seed: int) -> Array:
    """A sentence as espeak-ng says it, over faint noise."""
    pick = random.Random(seed).choice
    voice = pick(["en-us", "en-gb", "en-us+f3", "en-gb+f2", "en-us+m3"])
    command = ["espeak-ng", "--stdout", "-v", voice, "-s", pick(["150", "175"]), sentence(seed)]
    with wave.open(io.BytesIO(subprocess.check_output(command))) as file:
        rate, sound = file.getframerate(), np.frombuffer(file.readframes(2**30), np.int16) / 2**15
    sound = np.fft.irfft(np.fft.rfft(sound), len(sound) * RATE // rate) * pick([0.1, 0.3, 0.7])
    noise = np.random.default_rng(seed).normal(0, 0.002, len(sound))
    return np.asarray(sound + noise, np.float32)


def notes(seed: int) -> Array:
    """Two seconds of plucked notes."""
    draw, time = np.random.default_rng(seed), np.arange(43_844) / 22_050
    sound = draw.normal(0, 0.002, len(time))
    for _ in range(draw.integers(2, 8)):
        pitch = 440 * 2 ** (draw.integers(-24, 18) / 12)
        age = np.maximum(time - draw.uniform(0, 1.6), 0)
        tone = sum(np.sin(2 * np.pi * pitch * k * age) / k**1.5 for k in range(1, 6))
        sound += draw.uniform(0.05, 0.3) * np.exp(-3 * age) * tone
    return np.asarray(sound, np.float32).reshape(1, -1, 1)


def resized(photo: Path, width: int, height: int) -> Image.Image:
    with Image.open(photo) as image:
        return image.convert("RGB").resize((width, height), Image.Resampling.BILINEAR)


def planes(pixels: Array) -> Array:
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def captioned(photo: Path, seed: int) -> Array:
    """A photo of one of three sizes, with a few lines of text on it."""
    draw = random.Random(seed)
    image = resized(photo, *[(320, 320), (384, 256), (288, 352)][seed % 3])
    pen = ImageDraw.Draw(image)
    for top in range(10, image.height - 50, 70):
        words = " ".join(sentence(draw.randrange(10**6)).split()[: draw.randint(2, 3)])
        font = ImageFont.load_default(draw.randint(16, 26))
        at = (draw.randint(5, 60), top + draw.randint(0, 20))
        ink, paper = draw.choice([("black", "white"), ("white", "navy"), ("yellow", "black")])
        left, upper, right, lower = pen.textbbox(at, words, font)
        pen.rectangle((left - 4, upper - 4, right + 4, lower + 4), paper)
        pen.text(at, words, ink, font)
    return planes((np.asarray(image) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])


def overlaps(box: Array, boxes: Array) -> Array:
    """Intersection over union. A box starts with its left, top, right and bottom."""
    sides = np.minimum(box[2:4], boxes[:, 2:4]) - np.maximum(box[:2], boxes[:, :2])
    shared = np.maximum(sides, 0).prod(axis=1)
    areas = (box[2:4] - box[:2]).prod() + (boxes[:, 2:4] - boxes[:, :2]).prod(axis=1)
    return np.asarray(shared / (areas - shared))


def suppressed(boxes: Array) -> Array:
    """Non-maximum suppression within each class. Column 4 is the score, and 5 the class."""
    boxes = boxes[boxes[:, 4] > KEPT]
    kept = boxes[:0]
    for box in boxes[np.argsort(-boxes[:, 4])]:
        if not np.any((overlaps(box, kept) > 0.45) & (kept[:, 5] == box[5])):
            kept = np.vstack([kept, box])
    return kept


def faces(outputs: Outputs) -> Array:
    scores, boxes = outputs[0][0, :, 1], outputs[1][0]
    return suppressed(np.column_stack([boxes, scores, np.zeros_like(scores)]))


def objects(outputs: Outputs) -> Array:
    cells = outputs[0][0]
    side = cells.shape[1]
    centres = (np.tanh(cells[1:3]) + np.indices((side, side))[::-1]) / side
    halves = 0.5 / (1 + np.exp(-cells[3:5]))
    scores = cells[0] ** 0.6 * cells[5:].max(axis=0) ** 0.4
    columns = [*(centres - halves), *(centres + halves), scores, cells[5:].argmax(axis=0)]
    return suppressed(np.reshape(columns, (6, -1)).T)


def text_lines(outputs: Outputs) -> Array:
    """The connected parts of the map, widened as PaddleOCR does, each with its mean score."""
    heat = outputs[0][0, 0]
    left = {(int(y), int(x)) for y, x in np.argwhere(heat > 0.3)}
    boxes = []
    while left:
        part = [left.pop()]
        for y, x in part:
            near = left & {(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)}
            left -= near
            part += near
        ys, xs = np.transpose(part)
        width, height = np.ptp(xs) + 1, np.ptp(ys) + 1
        margin = 1.5 * width * height / (2 * (width + height))
        corners = np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
        if min(width, height) >= 3:
            boxes.append([*(corners + margin * np.array([-1, -1, 1, 1])), heat[ys, xs].mean(), 0])
    return suppressed(np.reshape(boxes, (-1, 6)))


def boxes_kept(detect: Callable[[Outputs], Array]) -> Callable[[Outputs, Outputs], Score]:
    def score(exact: Outputs, found: Outputs) -> Score:
        wanted, boxes = detect(exact), detect(found)
        wanted = wanted[wanted[:, 4] > SURE]
        hits = (overlaps(box, boxes[boxes[:, 5] == box[5]]) >= LEAST_OVERLAP for box in wanted)
        return sum(bool(each.any()) for each in hits), len(wanted)

    return score


def cosine(exact: Outputs, found: Outputs) -> Score:
    """That of the worst output."""
    pairs = zip(exact, found, strict=True)
    return min(float(np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)) for a, b in pairs), 1


def embedding_cosine(exact: Outputs, found: Outputs) -> Score:
    return cosine([exact[0].mean(axis=1)], [found[0].mean(axis=1)])


def same_decision(exact: Outputs, found: Outputs) -> Score:
    return float((exact[0].item() > 0.5) == (found[0].item() > 0.5)), 1


@dataclass(frozen=True)
class Case:
    path: Path
    #: The samples for some photos, or as many others, numbered from a seed on.
    feeds: Callable[[Sequence[Path], int], Iterator[Feed]]
    figure: str
    score: Callable[[Outputs, Outputs], Score]
    least: float


def each(
    feed: Callable[[Path, int], Feed], most: int | None = None
) -> Callable[[Sequence[Path], int], Iterator[Feed]]:
    return lambda photos, seed: (feed(photo, seed + i) for i, photo in enumerate(photos[:most]))


def cases(published: Path, wav2vec2: Path) -> dict[str, Case]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    silero = published / "silero_vad_16k_op15.onnx"

    def text(_: Path, seed: int) -> Feed:
        words = " ".join(sentence(10 * seed + i) for i in range(1 + (seed + 3) % 5))
        ids = np.array([tokenizer.encode(words).ids])
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}

    def utterance(_: Path, seed: int) -> Feed:
        sound = speech(seed)
        return {"input_values": ((sound - sound.mean()) / sound.std())[None]}

    def chunks(photos: Sequence[Path], seed: int) -> Iterator[Feed]:
        """Every ninth chunk of some streams, with the state that the float model has there."""
        session = ort.InferenceSession(silero)
        for i in range(len(photos) // 10):
            pause = np.random.default_rng(seed + i).normal(0, 0.002, RATE // 2).astype(np.float32)
            sound = np.concatenate([pause, speech(seed + i), pause[::-1]])
            feed = {"state": np.zeros((2, 1, 128), np.float32), "sr": np.array(RATE)}
            for number, start in enumerate(range(0, len(sound) - 576, 512)):
                feed = feed | {"input": sound[None, start : start + 576]}
                if (number + i) % 9 == 0:
                    yield feed
                feed = feed | {"state": session.run(None, feed)[1]}

    def face(photo: Path, _: int) -> Feed:
        return {"input": planes((np.asarray(resized(photo, 320, 240)) - 127.0) / 128)}

    def scene(photo: Path, _: int) -> Feed:
        return {"input.1": planes(np.asarray(resized(photo, 352, 352))[..., ::-1] / 255)}

    def luma(photo: Path, _: int) -> Feed:
        return {"input": planes(np.asarray(resized(photo, 224, 224).convert("L"))[..., None] / 255)}

    def caption(photo: Path, seed: int) -> Feed:
        return {"x": captioned(photo, seed)}

    def music(_: Path, seed: int) -> Feed:
        return {"serving_default_input_2:0": notes(seed)}

    def detector(file: str, feeds: Any, detect: Callable[[Outputs], Array]) -> Case:
        return Case(published / file, feeds, "boxes kept", boxes_kept(detect), 0.95)

    minilm = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
    espcn, pitch = published / "super_resolution_espcn.onnx", published / "basic_pitch_nmp.onnx"
    return {
        "ultraface": detector("ultraface_rfb320.onnx", each(face), faces),
        "fastestdet": detector("fastestdet.onnx", each(scene), objects),
        "ppocrv3_det": detector("ppocrv3_det_en.onnx", each(caption, 100), text_lines),
        "super_resolution": Case(espcn, each(luma, 64), "cosine", cosine, 0.99),
        "basic_pitch": Case(pitch, each(music, 64), "cosine", cosine, 0.99),
        "silero_vad": Case(silero, chunks, "same decision", same_decision, 0.97),
        "minilm": Case(minilm, each(text, 128), "cosine", embedding_cosine, 0.99),
        "wav2vec2": Case(wav2vec2, each(utterance, 24), "cosine", cosine, 0.99),
    }
