"""From a traced Keras model to OpenVINO's files."""

import errno
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from hierattn.app.engine import quantize
from hierattn.app.engine.library import core, openvino
from hierattn.app.engine.network import precision_settings
from hierattn.app.engine.quantize_convolutions import convolutions_to_int8, has_resnet
from hierattn.models.graph import Graph, GraphInParts
from hierattn.system.processor import has_avx2, has_vnni
from hierattn.system.runtime import exact_products

#: How far a result may be from TensorFlow's, as a share of its norm.
TOLERANCE = 2e-3


def _with_variables_as_inputs(function: Any) -> Any:
    """The function's GraphDef, with a plain placeholder for each variable. It holds no weights, so it is small."""
    definition, variables = function.graph.as_graph_def(), _captured(function)
    for node in definition.node:
        if node.name in variables:
            node.attr["dtype"].type = variables[node.name].dtype.as_datatype_enum
            node.attr["shape"].shape.CopyFrom(variables[node.name].shape.as_proto())
        elif node.op == "ReadVariableOp":
            node.op = "Identity"
            node.attr["T"].type = node.attr.pop("dtype").type
    return definition


def _captured(function: Any) -> dict[str, Any]:
    """The variable or tensor behind each placeholder that is not an argument."""
    by_handle = {id(variable.handle): variable for variable in function.graph.variables}
    return {inner.op.name: by_handle.get(id(outer), outer) for outer, inner in function.graph.captures}


def _read(function: Any) -> Any:
    """An OpenVINO model with the function's inputs and outputs, in their order, and its weights as constants."""
    ov = openvino()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "graph.pb").write_bytes(_with_variables_as_inputs(function).SerializeToString())
        model = core().read_model(path)
    inputs = {name: port for port in model.inputs for name in port.get_names()}
    outputs = {result.friendly_name: result.input_value(0) for result in model.get_results()}
    captured = _captured(function)
    for name, value in captured.items():
        if f"{name}:0" in inputs:
            constant = ov.op.Constant(tf.identity(value)._numpy().copy(), shared_memory=True).output(0)
            for reader in inputs[f"{name}:0"].get_target_inputs():
                reader.replace_source_output(constant)
    parameters = [inputs[tensor.name].get_node() for tensor in function.inputs if tensor.op.name not in captured]
    results = [outputs[tensor.name] for tensor in function.outputs]
    return ov.Model(results, parameters)


def _check(model: Any, graph: Graph) -> None:
    """OpenVINO misreads a few of TensorFlow's operations without a word, so its results are compared."""
    found = core().compile_model(model, "CPU", precision_settings(False))(list(graph.probe)).to_tuple()
    with tf.device("/CPU:0"), exact_products():
        expected = graph(*graph.probe)
    for ours, theirs in zip(found, expected, strict=True):
        if theirs.dtype.kind != "f":  # Rounding may tip a choice between labels.
            continue
        if ours.shape != theirs.shape or not np.linalg.norm(ours - theirs) <= TOLERANCE * np.linalg.norm(theirs) + 1e-6:
            raise RuntimeError("its results differ from the Keras model's")


def _converted(graph: Graph, precision: str) -> Any:
    model = _read(graph.function)
    _check(model, graph)
    if precision != "int8":
        return model
    examples = graph.examples if has_avx2() else ()  # Other processors are untried.
    if has_resnet(model):  # DETR's transformer stays as it is, since int8 made it less exact and hardly quicker.
        convolutions_to_int8(model, examples)
    else:
        # With AVX2 alone, OpenVINO's quick int8 kernels are those for convolutions.
        quantize.to_int8(model, examples, as_convolutions=not has_vnni())
    return model


def _joined(graph: GraphInParts, precision: str) -> Any:
    """Each part is checked and rounded before the next is read."""
    values: dict[str, Any] = {}
    for part in graph.parts:
        model = _converted(part.graph, precision)
        for node in model.get_ops():  # The parts repeat each other's names, and a name must be unique.
            for output in node.outputs():
                output.set_names(set())
        for name, parameter in zip(part.inputs, model.get_parameters(), strict=True):
            if name in values:
                parameter.output(0).replace(values[name])
            else:
                values[name] = parameter.output(0)
        values |= {name: result.input_value(0) for name, result in zip(part.outputs, model.get_results(), strict=True)}
    return openvino().Model([values[x] for x in graph.outputs], [values[x].get_node() for x in graph.inputs])


def write(graph: Graph | GraphInParts, precision: str, path: Path) -> None:
    """Writes the network to `path`, which ends in .xml, and its weights beside it."""
    model = _converted(graph, precision) if isinstance(graph, Graph) else _joined(graph, precision)
    try:
        openvino().save_model(model, path, compress_to_fp16=False)
    except RuntimeError as error:
        if "iostream error" not in str(error):  # That is all that OpenVINO says of a write that failed.
            raise
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path)) from None
