"""int8 for the large matrices of an OpenVINO model.

Each row of a weight has its own scale. Where there are examples to calibrate on, a product's activations are int8
too. Their outlying channels are first moved into the weights (SmoothQuant, Xiao et al., 2023). Then the activations
get the quickest treatment whose error on the examples is small: one fixed scale, a scale for each token, or none.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hierattn.engine.library import core, openvino

TOP = 127
#: Smaller matrices stay as they are, since they take little time or memory.
FEWEST_VALUES = 1 << 16
#: The error that rounding its activations may add to a product, as a share of the product's norm.
TOLERANCE = 0.02
#: A fixed scale leaves this much room, since photographs may reach beyond the examples.
HEADROOM = 1.25
#: The error is measured on one row of activations in this many.
ROW_STRIDE = 15

Treatment = Literal["fixed", "per_token", "wide"]


@dataclass(frozen=True)
class Activations:
    """What one input of some products held on the examples."""

    peaks: np.ndarray  # [channel]: the largest magnitude.
    rows: np.ndarray  # [row, channel]: a sample.


def to_int8(model: Any, examples: Sequence[np.ndarray], as_convolutions: bool = False) -> None:
    """With `as_convolutions`, the products of int8 activations are written as convolutions, with the same results."""
    products = defaultdict(list)  # Products that read the same activations share their int8 copy.
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Gather" and _is_large_matrix(node.input_value(0)):
            node.input(0).replace_source_output(_int8_rows(node.input_value(0).get_node().data))
        elif node.get_type_name() == "MatMul" and _is_large_matrix(node.input_value(1)):
            products[node.input_value(0)].append(node)
    seen = _calibrate(model, list(products), examples) if examples else {}
    for source, nodes in products.items():
        _quantize_products(source, nodes, seen.get(source), as_convolutions)
    model.validate_nodes_and_infer_types()


def _is_large_matrix(output: Any) -> bool:
    is_constant = output.get_node().get_type_name() == "Constant" and output.get_element_type().is_real()
    return is_constant and len(output.shape) == 2 and np.prod(output.shape) >= FEWEST_VALUES


def _constant(value: Any) -> Any:
    return openvino().opset13.constant(np.asarray(value, np.float32))


def row_scales(matrix: np.ndarray, meets_int8: bool = False) -> np.ndarray:
    """What each row is divided by, so that it fits in bytes.

    A processor without VNNI adds up the products of two neighbouring channels in 16 bits. So in a matrix that meets
    int8 activations, the sum of two neighbours must fit in a byte too. An export may be run on any processor.
    """
    peaks = np.abs(matrix).max(1, keepdims=True)
    if meets_int8:
        pairs = np.add.reduceat(matrix, np.arange(0, matrix.shape[1], 2), axis=1)
        peaks = np.maximum(peaks, np.abs(pairs).max(1, keepdims=True))
    return np.maximum(peaks, 1e-12) / TOP


def _int8_rows(matrix: np.ndarray, meets_int8: bool = False) -> Any:
    """The matrix as bytes and a scale for each row, in the pattern that OpenVINO fuses into its reader."""
    ops, scales = openvino().opset13, row_scales(matrix, meets_int8)
    rounded = ops.constant(np.rint(matrix / scales).astype(np.int8))
    return ops.multiply(ops.convert(rounded, "f32"), _constant(scales)).output(0)


def _calibrate(model: Any, sources: list[Any], examples: Sequence[np.ndarray]) -> dict[Any, Activations]:
    ov, ops = openvino(), openvino().opset13
    peaks = [ops.reduce_max(ops.abs(source), [0]) for source in sources]
    rows = [ops.slice(source, [0], [1 << 30], [ROW_STRIDE], [0]) for source in sources]
    probe = core().compile_model(ov.Model([*peaks, *rows], model.get_parameters()), "CPU")
    found = list(zip(*(probe(example).to_tuple() for example in examples), strict=True))
    return {
        source: Activations(np.max(found[number], 0), np.concatenate(found[len(sources) + number]))
        for number, source in enumerate(sources)
    }


def smoothing(peaks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What each channel of the activations is divided by, and of the weights `[outputs, channel]` multiplied by.

    It gives both the same range in each channel, and leaves the largest activation just below `TOP`.
    """
    peaks = np.maximum(peaks, 1e-3 * peaks.max() + 1e-12)
    factors = np.sqrt(peaks / np.maximum(np.abs(weights).max(0), 1e-12))
    return factors * (peaks / factors).max() * HEADROOM / TOP


def choose_treatment(rows: np.ndarray, weights: np.ndarray) -> Treatment:
    """Both have been smoothed."""
    allowed = TOLERANCE * np.linalg.norm(rows @ weights.T)
    if np.linalg.norm((np.rint(rows) - rows) @ weights.T) <= allowed:
        return "fixed"
    steps = np.maximum(np.abs(rows).max(1, keepdims=True), 1e-12) / TOP
    return "per_token" if np.linalg.norm((np.rint(rows / steps) * steps - rows) @ weights.T) <= allowed else "wide"


def _convolve(source: Any, matrix: np.ndarray) -> Any:
    """`source @ matrix.T`, as a 1 x 1 convolution over a picture with a pixel for each row of `source`."""
    ops, (outputs, channels) = openvino().opset13, matrix.shape
    picture = ops.transpose(ops.reshape(source, [1, -1, 1, channels], special_zero=False), [0, 3, 1, 2])
    kernel = _int8_rows(matrix[:, :, None, None], meets_int8=True)
    found = ops.convolution(picture, kernel, strides=[1, 1], pads_begin=[0, 0], pads_end=[0, 0], dilations=[1, 1])
    return ops.reshape(ops.transpose(found, [0, 2, 3, 1]), [-1, outputs], special_zero=False)


def _quantize_products(source: Any, nodes: list[Any], seen: Activations | None, as_convolutions: bool) -> None:
    ops = openvino().opset13
    matrices = [node.input_value(1).get_node().data for node in nodes]
    matrices = [x if node.get_transpose_b() else x.T for x, node in zip(matrices, nodes, strict=True)]
    treatment: Treatment = "wide"
    if seen:
        stacked = np.concatenate(matrices)
        factors = smoothing(seen.peaks, stacked)
        treatment = choose_treatment(seen.rows / factors, stacked * factors)
    is_int8 = treatment != "wide"
    if is_int8:
        matrices, source = [x * factors for x in matrices], ops.multiply(source, _constant(1 / factors[None]))
        if treatment == "per_token":
            largest = ops.maximum(ops.reduce_max(ops.abs(source), [1], keep_dims=True), _constant(1e-6))
            steps = ops.multiply(largest, _constant(1 / TOP))
            source = ops.divide(source, steps)
        limits = [_constant(x) for x in (-TOP - 1, TOP, -TOP - 1, TOP)]
        source = ops.fake_quantize(source, *limits, levels=256)
    for node, matrix in zip(nodes, matrices, strict=True):
        if is_int8 and as_convolutions:
            product = _convolve(source, matrix)
        else:
            product = ops.matmul(source, _int8_rows(matrix, is_int8), transpose_a=False, transpose_b=True)
        node.output(0).replace((ops.multiply(product, steps) if treatment == "per_token" else product).output(0))
