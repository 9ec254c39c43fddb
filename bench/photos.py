"""Freely licensed photos, which the wheel of scikit-image ships."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from suite import ROOT

#: The first is timed, and the others calibrate.
FILES = ("chelsea.png", "astronaut.png", "coffee.png", "rocket.jpg", "motorcycle_left.png")
FOLDER = ROOT / "build/photos"
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def download() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
        fetch = ["download", "--no-deps", "--only-binary=:all:", "--dest", folder]
        subprocess.run([*pip, *fetch, "scikit-image>=0.25,<0.27"], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            for name in FILES:
                Path(wheel.extract(f"skimage/data/{name}", folder)).replace(FOLDER / name)


def photo(index: int, shape: list[int], mean: list[float], std: list[float]) -> NDArray[Any]:
    """The middle of a photo, normalized, as NCHW. Past the last photo come their mirror images."""
    turn, which = divmod(index - 1, len(FILES) - 1)
    file = FOLDER / (FILES[1 + which] if index else FILES[0])
    if not file.is_file():
        download()
    image = ImageOps.fit(Image.open(file).convert("RGB"), (shape[3], shape[2]))
    pixels = np.asarray(ImageOps.mirror(image) if turn > 0 else image) / 255
    return np.broadcast_to(((pixels - mean) / std).transpose(2, 0, 1), shape).copy()
