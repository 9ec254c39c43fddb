"""How each engine runs a model, with its best settings for latency at full precision.

Each imports its library only when it is constructed, so that a process holds just one. To add one,
write an `Engine`, list it in `ENGINES`, and tell entries.py how it gets its file. ncnn, MNN and
LiteRT race only the suite, so they take one image and give one row of scores.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]
Runner = Callable[[Tensors], Tensors]


class Loaded(NamedTuple):
    """A model with its inputs in place, in the layout and the buffers that the engine likes."""

    #: What is timed.
    run: Callable[[], Any]
    #: Given what `run` returned, the outputs in the order and the shapes of the ONNX model.
    read: Callable[[Any], list[NDArray[Any]]]


class Engine(Protocol):
    version: str

    def load(self, file: Path, threads: int, inputs: Tensors) -> Loaded: ...


class Edgewise:
    def __init__(self) -> None:
        import edgewise

        self.library = edgewise
        self.version = edgewise.__version__

    def open(self, file: Path, threads: int) -> Runner:
        return self.library.Session(file, threads=threads).run

    def load(self, file: Path, threads: int, inputs: Tensors) -> Loaded:
        return Loaded(partial(self.open(file, threads), inputs), lambda out: list(out.values()))


class OnnxRuntime:
    """The CPU provider with its default options, which include all graph optimizations. Without
    VNNI its 8-bit products saturate, unless it is told to be `exact`."""

    def __init__(self, exact: bool = False) -> None:
        import onnxruntime

        onnxruntime.set_default_logger_severity(3)
        self.library = onnxruntime
        self.version = onnxruntime.__version__
        self.exact = exact

    def _session(self, file: Path, threads: int) -> tuple[Any, list[str]]:
        options = self.library.SessionOptions()
        options.intra_op_num_threads = threads
        if self.exact:
            options.add_session_config_entry("session.x64quantprecision", "1")
        session = self.library.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        return session, [output.name for output in session.get_outputs()]

    def open(self, file: Path, threads: int) -> Runner:
        session, names = self._session(file, threads)
        return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))

    def load(self, file: Path, threads: int, inputs: Tensors) -> Loaded:
        session, names = self._session(file, threads)
        return Loaded(partial(session.run, names, inputs), list)


def import_openvino() -> Any:
    """Without its conversion tool, which would bring its telemetry along."""
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    return openvino


def openvino_settings(threads: int, float32: bool = True) -> dict[str, Any]:
    """Quantized layers stay in int8. Without `float32`, it takes bfloat16 where there is any."""
    return {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": "1",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # Or it takes fewer threads where cores are shared.
    } | ({"INFERENCE_PRECISION_HINT": "f32"} if float32 else {})


class OpenVino:
    def __init__(self, float32: bool = True) -> None:
        self.float32 = float32
        self.library = import_openvino()
        self.version = metadata.version("openvino")

    def _request(self, file: Path, threads: int) -> Any:
        core, settings = self.library.Core(), openvino_settings(threads, self.float32)
        if file.suffix == ".blob":
            self.blob = np.memmap(file, mode="c")  # The model reads its weights there.
            mapped = self.library.Tensor(self.blob, shared_memory=True)
            return core.import_model(mapped, "CPU", settings).create_infer_request()
        return core.compile_model(file, "CPU", settings).create_infer_request()

    def open(self, file: Path, threads: int) -> Runner:
        request = self._request(file, threads)

        def run(inputs: Tensors) -> Tensors:
            outputs = request.infer(inputs, share_inputs=True, share_outputs=True)
            return {port.any_name: array for port, array in outputs.items()}

        return run

    def load(self, file: Path, threads: int, inputs: Tensors) -> Loaded:
        request = self._request(file, threads)
        for name, array in inputs.items():
            request.get_tensor(name).data[...] = array
        # The base class's method skips the Python wrapper's sorting of arguments and results.
        run = partial(self.library._pyopenvino.InferRequest.infer, request, {}, True, False)
        return Loaded(run, lambda _: [tensor.data for tensor in request.output_tensors])


class Ncnn:
    """Winograd, packed layouts and pooled allocators are its defaults. So is float16 storage."""

    def __init__(self, float16: bool = False) -> None:
        # Its OpenMP threads spin, as the other engines' do, and so must not share a core.
        os.environ.update(OMP_WAIT_POLICY="active", OMP_PROC_BIND="true")
        import ncnn

        self.library = ncnn
        self.version = metadata.version("ncnn")
        self.float16 = float16

    def load(self, file: Path, threads: int, inputs: Tensors) -> Loaded:
        self.library.set_omp_num_threads(threads)
        net = self.library.Net()
        net.opt.num_threads = threads
        net.opt.use_fp16_storage = net.opt.use_fp16_packed = self.float16
        net.opt.use_fp16_arithmetic = self.float16
        net.opt.use_bf16_storage = net.opt.use_bf16_packed = False
        if net.load_param(str(file)) or net.load_model(str(file.with_suffix(".bin"))):
            raise RuntimeError("cannot load what pnnx wrote")
        ((image,),) = inputs.values()  # It has no batch axis.
        mat = self.library.Mat(image).clone()

        def run() -> Any:
            with net.create_extractor() as extractor:
                extractor.input("in0", mat)
                status, output = extractor.extract("out0")
            if status:
                raise RuntimeError(f"running gave status {status}")
            return output

        return Loaded(run, lambda output: [np.array(output).reshape(1, -1)])


class Mnn:
    """Its normal precision is float32, and its default allows Winograd all the memory it wants."""

    SESSION_RELEASE = 1  # No hooks for debugging.

    def __init__(self) -> None:
        import MNN

        self.library = MNN
        self.version = metadata.version("mnn")

    def _on_host(self, array: NDArray[Any]) -> Any:
        mnn = self.library
        return mnn.Tensor(array.shape, mnn.Halide_Type_Float, array, mnn.Tensor_DimensionType_Caffe)

    def load(self, file: Path, threads: int, inputs: Tensors) -> Loaded:
        net = self.library.Interpreter(str(file))
        net.setSessionMode(self.SESSION_RELEASE)
        session = net.createSession({"backend": "CPU", "numThread": threads})
        (image,) = inputs.values()
        source, target = self._on_host(image), net.getSessionInput(session)

        def run() -> Any:
            target.copyFrom(source)  # A run reuses the input's memory, so it is needed each time.
            return net.runSession(session)

        def read(status: int) -> list[NDArray[Any]]:
            if status:
                raise RuntimeError(f"running gave status {status}")
            output = net.getSessionOutput(session)
            host = self._on_host(np.zeros(output.getShape(), np.float32))
            output.copyToHostTensor(host)
            return [host.getNumpyData().copy()]

        return Loaded(run, read)


class LiteRt:
    """With XNNPACK, its default delegate. An int8 model's input is quantized beforehand."""

    def __init__(self) -> None:
        from ai_edge_litert import interpreter

        self.library = interpreter
        self.version = metadata.version("ai-edge-litert")

    def load(self, file: Path, threads: int, inputs: Tensors) -> Loaded:
        net = self.library.Interpreter(
            str(file), num_threads=threads, experimental_default_delegate_latest_features=True
        )
        net.allocate_tensors()
        (source,), (result,) = net.get_input_details(), net.get_output_details()
        (image,) = inputs.values()
        scale, zero = source["quantization"]
        if scale:
            image = np.clip(np.rint(image / scale) + zero, -128, 127)
        net.set_tensor(source["index"], np.moveaxis(image, 1, -1).astype(source["dtype"], "C"))

        def read(_: None) -> list[NDArray[Any]]:
            scale, zero = result["quantization"]
            return [(net.get_tensor(result["index"]).astype(np.float32) - zero) * (scale or 1)]

        return Loaded(net.invoke, read)


SUBJECT = "edgewise"
#: The peer whose float outputs count as right, and against which start-up and memory are judged.
BASELINE = "onnxruntime"
#: The same, when its 8-bit outputs count as right.
EXACT = "onnxruntime-exact"
OPENVINO = "openvino"
#: The same, in the precision that it picks itself.
OPENVINO_DEFAULT = "openvino-default"

#: These run in the environment that bench/install_peers makes.
OUTSIDERS: dict[str, Callable[[], Engine]] = {
    OPENVINO: OpenVino,
    OPENVINO_DEFAULT: partial(OpenVino, float32=False),
    "ncnn": Ncnn,
    "mnn": Mnn,
    "litert": LiteRt,
}
ENGINES: dict[str, Callable[[], Engine]] = {
    SUBJECT: Edgewise,
    BASELINE: OnnxRuntime,
    EXACT: partial(OnnxRuntime, exact=True),
    **OUTSIDERS,
}
PEERS = (BASELINE, *(name for name in OUTSIDERS if name != OPENVINO_DEFAULT))
