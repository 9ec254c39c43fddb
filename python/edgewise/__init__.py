"""Compile and quantize ONNX models, and run them.

>>> import edgewise as ew
>>> ew.compile("model.onnx", "model.ewm", shapes={"x": (1, 3, 224, 224)})
>>> outputs = ew.Session("model.ewm").run({"x": array})
"""

from edgewise import _core
from edgewise._compiler import advise, compile, export, quantize
from edgewise._core import DeviceError, Error, InputError, InvalidModelError, UnsupportedError
from edgewise._evaluation import evaluate
from edgewise._generator import Generator
from edgewise._session import DeviceInfo, Session, TensorInfo, devices, load_plugin

__all__ = [
    "DeviceError",
    "DeviceInfo",
    "Error",
    "Generator",
    "InputError",
    "InvalidModelError",
    "Session",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "advise",
    "compile",
    "devices",
    "evaluate",
    "export",
    "load_plugin",
    "quantize",
]

__version__: str = _core.version
