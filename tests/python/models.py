"""Writes small ONNX models in a line or two.

>>> g = Graph(x=(1, 3, 8, 8))
>>> y = g("Conv", "x", np.ones((4, 3, 3, 3), np.float32), pads=[1, 1, 1, 1])
>>> path = g.save(tmp_path / "model.onnx", g("Relu", y))
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def _input_info(name, spec):
    typed = len(spec) == 2 and isinstance(spec[1], tuple | list)
    dtype, shape = spec if typed else (np.float32, spec)
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, code, shape)


class Graph:
    """A graph under construction. Values are known by their names.

    Each keyword declares an input: a float32 shape, or (dtype, shape). A dimension given as a
    string is dynamic.
    """

    def __init__(self, **inputs):
        self.inputs = [_input_info(name, spec) for name, spec in inputs.items()]
        self.nodes = []
        self.initializers = []

    def __call__(self, operator, *inputs, **attributes):
        """Adds a node and returns its output. The arguments are those of `many`."""
        return self.many(operator, 1, *inputs, **attributes)[0]

    def many(self, operator, count, *inputs, name=None, domain=None, **attributes):
        """Adds a node and returns its `count` outputs. A lone output has the node's name.

        An input is a value's name, None for one left out, or anything else for a `constant`.
        """
        name = name or f"{operator.lower()}_{len(self.nodes)}"
        outputs = [name] if count == 1 else [f"{name}_{i}" for i in range(count)]
        inputs = [self._value(value) for value in inputs]
        attributes = {
            key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for key, value in attributes.items()
        }
        node = helper.make_node(operator, inputs, outputs, name, domain=domain, **attributes)
        self.nodes.append(node)
        return outputs

    def constant(self, value):
        """Adds an initializer. Python's floats become float32 and its integers int64."""
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic):
            array = array.astype(np.float32)
        name = f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def model(self, *outputs, opset=17):
        """The ModelProto. Outputs get the types that ONNX can infer for them."""
        infos = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, infos, self.initializers)
        opsets = [helper.make_opsetid("", opset)]
        # From version 4 on, initializers need not be listed as inputs.
        ir_version = max(4, helper.find_min_ir_version_for(opsets))
        domains = sorted({node.domain for node in self.nodes} - {""})
        opsets += [helper.make_opsetid(domain, 1) for domain in domains]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
        model = onnx.shape_inference.infer_shapes(model)
        del model.graph.value_info[:]
        return model

    def save(self, path, *outputs, opset=17):
        """Writes the model and returns `path`."""
        onnx.save(self.model(*outputs, opset=opset), path)
        return path

    def _value(self, value):
        if value is None:
            return ""
        return value if isinstance(value, str) else self.constant(value)
