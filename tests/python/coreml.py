"""Exports for the Neural Engine, checks the package and runs it on the NumPy evaluator."""

import collections
import re

import numpy as np

import edgewise as ew
import mil_evaluator
from oracle import assert_close, reference

#: What coremltools fills in when it loads, though Apple's own parser may insist on it.
MAY_BE_ABSENT = {"bias", "output_shape", "axis"}


class Package:
    """A package that coremltools accepts, with checks of what its loader lets pass."""

    def __init__(self, path):
        self.spec, self.function = mil_evaluator.load(path)
        self.operations = [op for op in self.function.operations if op.op_type != "const"]
        self.counts = collections.Counter(op.op_type for op in self.operations)
        main = self.spec.mlProgram.functions["main"]
        assert (self.spec.specificationVersion, main.opset) == (8, "CoreML7")
        written = {
            op.outputs[0].name: op for op in main.block_specializations[main.opset].operations
        }
        self.check_description()
        assert len(written) == len(main.block_specializations[main.opset].operations)
        for name, op in written.items():
            assert re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and name not in self.function.inputs
            assert op.type != "const" or op.outputs[0].type == op.attributes["val"].type
        for op in self.operations:
            given = written[op.outputs[0].name]
            missing = set(op.input_spec.input_types) - {*given.inputs, *given.attributes}
            assert missing <= MAY_BE_ABSENT and not missing & set(op.inputs), op.op_type

    def check_description(self):
        from coremltools.converters.mil.mil.types import builtin_to_string
        from coremltools.proto.FeatureTypes_pb2 import ArrayFeatureType

        names = {"fp16": "FLOAT16", "fp32": "FLOAT32", "int32": "INT32"}
        description, function = self.spec.description, self.function
        features = [*description.input, *description.output]
        for feature, var in zip(
            features, [*function.inputs.values(), *function.outputs], strict=True
        ):
            array = feature.type.multiArrayType
            assert (feature.name, tuple(array.shape)) == (var.name, var.shape)
            dtype = ArrayFeatureType.ArrayDataType.Name(array.dataType)
            assert dtype == names[builtin_to_string(var.dtype)]

    def run(self, inputs):
        return mil_evaluator.evaluate(self.function, inputs)

    def in_float32(self):
        """The types of the operations that compute in it."""
        from coremltools.converters.mil.mil.types import fp32

        return {op.op_type for op in self.operations if op.outputs[0].dtype == fp32} - {
            "cast",
            "identity",
        }

    def shapes(self, *types):
        return [op.outputs[0].shape for op in self.operations if op.op_type in types]


def export(model, **options):
    path = model.with_suffix(".mlpackage")
    ew.export(model, path, target="ane", **options)
    return Package(path)


def assert_exports(model, inputs, tolerance=1e-2, **options):
    """Checks the package against ONNX Runtime, in Core ML's types, and returns it."""
    package = export(model, **options)
    expected = {
        name: np.atleast_1d(array if array.dtype.kind == "f" else array.astype(np.int32))
        for name, array in reference(model, inputs).items()
    }
    actual = package.run({name: np.atleast_1d(array) for name, array in inputs.items()})
    assert_close(actual, expected, tolerance)
    return package
