"""Runs a model twice on one thread, inside qemu. The calls of getppid() mark the second run.

Usage: arm_guest.py ENGINE PRECISION MODEL INPUTS.npz OUTPUT.npy
"""

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from engines import ENGINES, SUBJECT, Engine, Loaded, Ncnn, Tensors
from suite import ROOT


class CTensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
        ("bytes", ctypes.c_size_t),
    )


class ExecuteOnly:
    """The library that an app would link, for a model with one input and one output."""

    version = ""

    def __init__(self) -> None:
        self.library = ctypes.CDLL(f"{ROOT}/build/aarch64-execute/libedgewise_execute.so")
        self.library.ew_last_error.restype = ctypes.c_char_p

    def call(self, name: str, *arguments: Any) -> None:
        if getattr(self.library, f"ew_{name}")(*arguments):
            raise RuntimeError(self.library.ew_last_error())

    def load(self, file: Path, threads: int, inputs: Tensors) -> Loaded:
        options, model, session = (ctypes.c_void_p() for _ in range(3))
        self.call("options_create", ctypes.byref(options))
        self.call("options_set_threads", options, threads)
        self.call("model_open", bytes(file), options, ctypes.byref(model))
        self.call("session_create", model, ctypes.byref(session))
        tensors, count = ctypes.POINTER(CTensor)(), ctypes.c_size_t()
        listing = ctypes.byref(tensors), ctypes.byref(count)
        self.call("session_inputs", session, *listing)
        source = CTensor.from_buffer_copy(tensors[0])
        (image,) = inputs.values()
        source.data = image.ctypes.data
        return Loaded(
            lambda: self.call("session_run", session, ctypes.byref(source), 1, *listing),
            lambda _: [np.frombuffer(ctypes.string_at(tensors[0].data, tensors[0].bytes), "f")],
        )


def engine_for(name: str, precision: str) -> Engine:
    if name == SUBJECT:
        return ExecuteOnly()
    return Ncnn(float16=precision == "float16") if name == "ncnn" else ENGINES[name]()


def main(engine: str, precision: str, file: str, inputs: str, output: str) -> None:
    tensors = dict(np.load(inputs))
    model = engine_for(engine, precision).load(Path(file), 1, tensors)
    model.run()
    os.getppid()
    result = model.run()
    os.getppid()
    np.save(output, model.read(result)[0].ravel())


if __name__ == "__main__":
    main(*sys.argv[1:])
