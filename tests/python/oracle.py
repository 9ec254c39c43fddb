"""Compares Edgewise with ONNX Runtime, which runs each model as it is written."""

import numpy as np
import onnxruntime as ort

import edgewise as ew


def noise(seed, *shape):
    """Distinct float32 values between -1 and 1."""
    return np.asarray(np.random.default_rng(seed).uniform(-1, 1, shape), np.float32)


def weights(seed, *shape):
    """Filters along axis 0, scaled so that their outputs are as large as their inputs."""
    return noise(seed, *shape) * np.float32(np.sqrt(3 / np.prod(shape[1:])))


def inputs_for(graph, seed=0):
    """Noise for each input of a `models.Graph`, which must be fixed and float32."""
    return {
        info.name: noise([seed, i], *(size.dim_value for size in info.type.tensor_type.shape.dim))
        for i, info in enumerate(graph.inputs)
    }


def reference(path, inputs):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def assert_close(actual, expected, tolerance=1e-4):
    """Compares outputs by name, relative to the largest finite magnitude of each."""
    assert list(actual) == list(expected)
    for name, wanted in expected.items():
        largest = np.abs(wanted[np.isfinite(wanted)].astype(np.float64)).max(initial=0)
        margin = tolerance * largest if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual[name], wanted, 0, margin, err_msg=name, strict=True)


def assert_matches(path, inputs, tolerance=1e-4, **options):
    """Checks a session with these options against the reference, and returns its outputs."""
    outputs = ew.Session(path, **options).run(inputs)
    assert_close(outputs, reference(path, inputs), tolerance)
    return outputs
