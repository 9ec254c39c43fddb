"""Get a photo of a cat: "Chelsea" by Stefan van der Walt (CC0), which scikit-image ships."""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the PNG file to write")
    output: Path = parser.parse_args().output
    output.parent.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory(dir=output.parent) as folder:
        pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
        download = ["download", "--no-deps", "--only-binary=:all:", "--dest", folder]
        subprocess.run([*pip, *download, "scikit-image>=0.25,<0.27"], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            Path(wheel.extract("skimage/data/chelsea.png", folder)).replace(output)


if __name__ == "__main__":
    main()
