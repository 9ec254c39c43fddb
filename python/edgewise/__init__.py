"""Compile and quantize ONNX models, and run them.

>>> import edgewise as ew
>>> ew.compile("model.onnx", "model.ewm", shapes={"x": (1, 3, 224, 224)})
>>> outputs = ew.Session("model.ewm").run({"x": array})
"""

from edgewise import _core
from edgewise._advise import advise
from edgewise._compile import compile
from edgewise._core import DeviceError, Error, InputError, InvalidModelError, UnsupportedError
from edgewise._devices import DeviceInfo, devices
from edgewise._export import export
from edgewise._plugin import load_plugin
from edgewise._quantize import quantize
from edgewise._session import Session, TensorInfo

__all__ = [
    "DeviceError",
    "DeviceInfo",
    "Error",
    "InputError",
    "InvalidModelError",
    "Session",
    "TensorInfo",
    "UnsupportedError",
    "__version__",
    "advise",
    "compile",
    "devices",
    "export",
    "load_plugin",
    "quantize",
]

__version__: str = _core.version
