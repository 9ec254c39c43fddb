"""Running a model."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgewise import _core
from edgewise._types import Shapes, StrPath


class TensorInfo(NamedTuple):
    """An input or output of a model. A dimension that is still open is None."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]


class Session:
    """A model that is ready to run. Threads may share one: their runs take turns.

    Args:
        model: An .ewm container, or an .onnx model to compile in memory.
        runtimes: In order of preference. Absent ones are skipped with a notice on sys.stderr.
        threads: None or 0 means one for each CPU that the process may run on.
        shapes: Fixes dynamic input dimensions. Those left open follow each run's inputs.
        cpu: Forces an instruction set: "avx512", "avx2", "neon" or "portable".

    Raises:
        Error: If the model or an argument is bad or unsupported.
    """

    def __init__(
        self,
        model: StrPath,
        runtimes: Sequence[str] = ("cpu",),
        threads: int | None = None,
        shapes: Shapes | None = None,
        cpu: str | None = None,
    ) -> None:
        self._session = _core.Session(
            model, runtimes=runtimes, threads=threads, shapes=shapes, cpu=cpu
        )

    def run(self, inputs: Mapping[str, NDArray[Any] | np.generic]) -> dict[str, NDArray[Any]]:
        """Run the model without holding the GIL, and return new arrays by output name.

        Inputs are read in place, unless they are strided, misaligned or byte-swapped.

        Raises:
            Error: If an input is missing or unknown, or has the wrong dtype or shape.
        """
        return self._session.run(inputs)

    def plan(self) -> dict[str, Any]:
        """The current plan, as `edgewise inspect --json` prints it."""
        plan: dict[str, Any] = json.loads(self._session.plan_json())
        return plan

    @property
    def inputs(self) -> list[TensorInfo]:
        """What `run` takes."""
        return [TensorInfo(*tensor) for tensor in self._session.inputs()]

    @property
    def outputs(self) -> list[TensorInfo]:
        """What `run` returns. While input dimensions are open, the shapes are the latest run's."""
        return [TensorInfo(*tensor) for tensor in self._session.outputs()]

    @property
    def threads(self) -> int:
        """How many threads a run uses."""
        return self._session.threads()
