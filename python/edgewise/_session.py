"""Running a model, and the devices and operators that it can run on."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from edgewise import _core

StrPath = str | os.PathLike[str]
Shapes = Mapping[str, Sequence[int]]


class Picture(Protocol):
    """An image of Pillow's, which Edgewise does not itself need."""

    def getbands(self) -> tuple[str, ...]: ...


Feeds = Mapping[str, NDArray[Any] | np.generic | Picture]


class TensorInfo(NamedTuple):
    """An input or output of a model. A dimension that is still open is None."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]


class Session:
    """A model that is ready to run. Threads may share one: their runs take turns.

    Ctrl-C stops a run, and the session stays usable. So it does in a forked child, even if another
    thread was running it at the time; if that thread was planning a new shape, the child gets an
    Error and opens the model again.

    Args:
        model: An .ewm container, or an .onnx model to compile in memory.
        runtimes: "gpu", "dsp" and "cpu" in order of preference, or "auto" for the fastest by
            measurement. One that is absent or fails gives way to the next, with a notice on
            sys.stderr, and so does each node that it cannot take. The default is a container's own
            list, or else the CPU.
        threads: None or 0 leaves it to `perf_profile`, whose default is one for each CPU that the
            process may run on, within its control group's quota.
        shapes: Fixes dynamic input dimensions. Those left open follow each run's inputs.
        cpu: Forces an instruction set: "avx512", "avx2", "neon" or "portable", or one with
            an extension, such as "avx512-vnni".
        profile: Times every step of every run, for `profile` and `save_profile`.
        as_written: Keeps an .onnx model as it is: nothing is fused, and each transpose is a copy.
        perf_profile: One of SNPE's names, from "burst" to "extreme_power_saver".
        gpu_precision: "auto" is "float16" if the GPU computes in it.
        cache_dir: Where devices keep their compiled programs. The default is the folder "edgewise"
            of the user's cache folder.
        extra_outputs: Tensors of an .onnx model to give as outputs, after its own.
        memory_limit: The most bytes of working memory. Weights, inputs and outputs do not count.
        seed: For the model's random operators. Each run draws new numbers, and two sessions with
            the same seed draw the same ones.
        precision: Lets the CPU multiply in 16-bit floats in the layers that suit them. "fast" is
            the faster type that it has. The default is a container's own, or else "float32".
        device: Runs it on "ssh://[USER@]HOST[:PORT]" or "adb://[SERIAL]". Ctrl-C closes the link
            of such a session, and a forked child cannot use it.

    Raises:
        InputError: If an argument is wrong, or the file is missing.
        InvalidModelError: If the model is damaged.
        UnsupportedError: If the model is valid, but Edgewise cannot run it.
        DeviceError: If none of `runtimes` is available, or `device` cannot be reached.
    """

    def __init__(
        self,
        model: StrPath,
        runtimes: Sequence[str] | None = None,
        threads: int | None = None,
        shapes: Shapes | None = None,
        cpu: str | None = None,
        *,
        profile: bool = False,
        as_written: bool = False,
        perf_profile: str = "default",
        gpu_precision: Literal["auto", "float32", "float16"] = "auto",
        cache_dir: StrPath | None = None,
        extra_outputs: Sequence[str] | None = None,
        memory_limit: int | None = None,
        seed: int = 0,
        precision: Literal["float32", "float16", "bfloat16", "fast"] | None = None,
        device: str | None = None,
    ) -> None:
        self._session = _core.Session(locals())

    def run(self, inputs: Feeds) -> dict[str, NDArray[Any]]:
        """Run the model without holding the GIL, and return new arrays by output name.

        Inputs are read in place, unless they are strided, misaligned or byte-swapped. A Pillow
        image is preprocessed as the container says.

        Raises:
            InputError: If an input is missing or unknown, or has the wrong dtype or shape.
        """
        return self._session.run(inputs)

    def preprocess(
        self,
        image: Picture | NDArray[np.uint8],
        input: str | None = None,
        *,
        resize: int | tuple[int, int] | None = None,
        crop: int | tuple[int, int] | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        channel_order: Literal["rgb", "bgr"] | None = None,
        letterbox: Literal["off", "center", "top-left"] | None = None,
        letterbox_fill: int | None = None,
        pixel_range: Literal[1, 255] | None = None,
    ) -> NDArray[Any]:
        """Make an image into an input, exactly as `edgewise run` does.

        The keywords are those of `compile`. Each replaces the stored setting of its name.

        Args:
            image: A Pillow image, or RGB pixels [height, width, 3], or grey ones [height, width].
            input: Its name, if the model has several.

        Raises:
            InputError: If there are no settings, or the image cannot fill the input.
        """
        return self._session.preprocess(locals())

    def plan(self) -> dict[str, Any]:
        """The current plan, as `edgewise inspect --json` prints it."""
        plan: dict[str, Any] = json.loads(self._session.plan_json())
        return plan

    def profile(self) -> dict[str, Any]:
        """The times of loading and of the latest 1000 runs of each plan, as in a profile file.

        It measures this machine's limits too, which takes about a tenth of a second.

        Raises:
            InputError: If the session was not opened with `profile=True`, or has not run yet.
        """
        profile: dict[str, Any] = json.loads(self._session.profile_json())
        return profile

    def save_profile(self, path: StrPath) -> None:
        """Write `profile()` for `edgewise report`, `edgewise compare` and `compile(profile=)`.

        Args:
            path: The file to write, or an existing folder to write "profile.json" in.

        Raises:
            InputError: If it is the model or its weights, or has another format's extension.
        """
        self._session.save_profile(path)

    @property
    def inputs(self) -> list[TensorInfo]:
        """What `run` takes."""
        return [TensorInfo(*tensor) for tensor in self._session.inputs()]

    @property
    def outputs(self) -> list[TensorInfo]:
        """What `run` returns. While input dimensions are open, the shapes are the latest run's."""
        return [TensorInfo(*tensor) for tensor in self._session.outputs()]

    @property
    def image_settings(self) -> dict[str, Any]:
        """Those that the container stores, as keywords of `compile`."""
        return self._session.image_settings()

    @property
    def threads(self) -> int:
        """How many threads a run uses."""
        return self._session.threads()


class DeviceInfo(NamedTuple):
    """A processor that was found, or a runtime for which none was. `detail` then says why."""

    runtime: str
    name: str
    family: str
    detail: str
    available: bool
    emulated: bool


def devices(device: str | None = None) -> list[DeviceInfo]:
    """Everything that the runtimes find here or on `device`, each runtime's choice first."""
    return [DeviceInfo(*device) for device in _core.devices(locals())]


def load_plugin(path: StrPath) -> None:
    """Register the custom operators of a plug-in library, for the rest of the process.

    The library's code runs with the rights of the process, so load only one that you trust.

    Raises:
        InputError: If it cannot be loaded, or one of its operators is defined already.
    """
    _core.load_plugin(path)
