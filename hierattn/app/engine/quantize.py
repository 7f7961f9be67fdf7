"""int8 for the large matrices of an OpenVINO model.

Where there are examples to calibrate on, both sides of a product are int8, with a scale for each token and for each
row of the weights. A few large values would leave the others only a few levels, so two changes come first, and neither
alters the exact product. The channels that are always large are moved into the weights (SmoothQuant, Xiao et al.,
2023), and a rotation spreads each value over its neighbours (QuaRot, Ashkboos et al., 2024).

Without examples only the weights are int8, with a scale for each group of channels in a row.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from hierattn.app.engine.library import core, openvino

TOP = 127
#: Smaller matrices stay as they are, since they take little time or memory.
FEWEST_VALUES = 1 << 16
#: This many neighbouring channels are rotated together, or share a scale. It must be a power of two.
GROUP = 64
#: Calibration keeps one row of activations in this many.
ROW_STRIDE = 15
#: A matrix is rounded this many rows at a time, since one with a row for each word would otherwise be copied twice.
ROWS_AT_ONCE = 4096


def to_int8(model: Any, examples: Sequence[np.ndarray], as_convolutions: bool = False) -> None:
    """`examples` are pictures. With `as_convolutions`, the products of int8 activations are written as convolutions."""
    products = defaultdict(list)  # Products that read the same activations share their int8 copy.
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Gather" and _is_large_matrix(node.input_value(0)):
            node.input(0).replace_source_output(_int8_rows(node.input_value(0).get_node().data))
        elif node.get_type_name() == "MatMul" and _is_large_matrix(node.input_value(1)):
            products[node.input_value(0)].append(node)
    # Pixels are mostly a patch's mean colour, which the first matrix cancels. Rounded, it no longer would.
    sources = [source for source in products if not _is_picture(source)]
    seen = _calibrate(model, sources, examples) if examples else {}
    for source in sources:
        _quantize_products(source, products[source], seen.get(source), as_convolutions)
    model.validate_nodes_and_infer_types()


def _is_picture(output: Any) -> bool:
    """True for an input with the axes of pictures, however its values have been rearranged."""
    node = output.get_node()
    if node.get_type_name() in ("Reshape", "Transpose"):
        return _is_picture(node.input_value(0))
    return node.get_type_name() == "Parameter" and len(output.get_partial_shape()) == 4


def _is_large_matrix(output: Any) -> bool:
    is_constant = output.get_node().get_type_name() == "Constant" and output.get_element_type().is_real()
    return is_constant and len(output.shape) == 2 and np.prod(output.shape) >= FEWEST_VALUES


def constant(value: Any) -> Any:
    return openvino().opset13.constant(np.asarray(value, np.float32))


def row_scales(matrix: np.ndarray, meets_int8: bool = False) -> np.ndarray:
    """What each row is divided by, so that it fits in bytes.

    A processor without VNNI adds up the products of two neighbouring channels in 16 bits. So in a matrix that meets
    int8 activations, the sum of two neighbours must fit in a byte too. An export may be run on any processor.
    """
    peaks = np.maximum(matrix.max(1, keepdims=True), -matrix.min(1, keepdims=True))
    if meets_int8:
        pairs = np.add.reduceat(matrix, np.arange(0, matrix.shape[1], 2), axis=1)
        peaks = np.maximum(peaks, np.abs(pairs).max(1, keepdims=True))
    return np.maximum(peaks, 1e-12) / TOP


def in_bytes(values: np.ndarray, scales: np.ndarray) -> Any:
    """The values as bytes times their scales, in the pattern that OpenVINO fuses into their reader."""
    ops = openvino().opset13
    rounded = np.empty(values.shape, np.int8)
    for start in range(0, len(values), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        rounded[rows] = np.rint(values[rows] / scales[rows])
    return ops.multiply(ops.convert(ops.constant(rounded, shared_memory=True), "f32"), constant(scales)).output(0)


def _int8_rows(matrix: np.ndarray, meets_int8: bool = False) -> Any:
    """The matrix with a scale for each row."""
    return in_bytes(matrix, row_scales(matrix, meets_int8))


def _int8_groups(matrix: np.ndarray) -> Any:
    """The matrix with a scale for each group, which only the kernels for unrounded activations can read."""
    outputs, channels = matrix.shape
    if channels % GROUP:
        return _int8_rows(matrix)
    scales = row_scales(matrix.reshape(-1, GROUP)).reshape(outputs, -1, 1)
    groups = in_bytes(matrix.reshape(outputs, -1, GROUP), scales)
    return openvino().opset13.reshape(groups, [outputs, channels], special_zero=False).output(0)


def _calibrate(model: Any, sources: list[Any], examples: Sequence[np.ndarray]) -> dict[Any, np.ndarray]:
    """A sample `[row, channel]` of what each source holds on the examples."""
    ov, ops = openvino(), openvino().opset13
    rows = [ops.slice(source, [0], [1 << 30], [ROW_STRIDE], [0]) for source in sources]
    probe = core().compile_model(ov.Model(rows, model.get_parameters()), "CPU")
    found = zip(*(probe(example).to_tuple() for example in examples), strict=True)
    return {source: np.concatenate(samples) for source, samples in zip(sources, found, strict=True)}


def smoothing(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What each channel of the activations is divided by, and of the weights `[outputs, channel]` multiplied by.

    It gives both the same size in each channel. A channel that is quiet on the examples may not be on photographs,
    so none counts as much smaller than the median.
    """
    sizes = np.sqrt(np.mean(rows**2, 0))
    sizes = np.maximum(sizes, 0.3 * np.median(sizes) + 1e-6)
    return np.sqrt(sizes / np.maximum(np.sqrt(np.mean(weights**2, 0)), 1e-6))


def hadamard() -> np.ndarray:
    """The rotation `[GROUP, GROUP]` whose values all have the same magnitude."""
    matrix = np.ones((1, 1), np.float32)
    while len(matrix) < GROUP:
        matrix = np.block([[matrix, matrix], [matrix, -matrix]])
    return matrix / GROUP**0.5


def rotate(matrix: np.ndarray) -> np.ndarray:
    """`rotate(x) @ rotate(w).T` equals `x @ w.T`."""
    return (matrix.reshape(-1, GROUP) @ hadamard()).reshape(matrix.shape)


def _rotated(source: Any, channels: int) -> Any:
    """`rotate`, in the network."""
    ops = openvino().opset13
    groups = ops.reshape(source, [-1, GROUP], special_zero=False)
    mixed = ops.matmul(groups, constant(hadamard()), transpose_a=False, transpose_b=False)
    return ops.reshape(mixed, [-1, channels], special_zero=False)


def _int8_tokens(source: Any) -> tuple[Any, Any]:
    """The activations as bytes, and the scale `[token, 1]` of each token."""
    ops = openvino().opset13
    largest = ops.maximum(ops.reduce_max(ops.abs(source), [1], keep_dims=True), constant(1e-6))
    steps = ops.multiply(largest, constant(1 / TOP))
    limits = [constant(x) for x in (-TOP - 1, TOP, -TOP - 1, TOP)]
    return ops.fake_quantize(ops.divide(source, steps), *limits, levels=256), steps


def _convolve(source: Any, matrix: np.ndarray) -> Any:
    """`source @ matrix.T`, as a 1 x 1 convolution over a picture with a pixel for each row of `source`."""
    ops, (outputs, channels) = openvino().opset13, matrix.shape
    picture = ops.transpose(ops.reshape(source, [1, -1, 1, channels], special_zero=False), [0, 3, 1, 2])
    kernel = _int8_rows(matrix[:, :, None, None], meets_int8=True)
    found = ops.convolution(picture, kernel, strides=[1, 1], pads_begin=[0, 0], pads_end=[0, 0], dilations=[1, 1])
    return ops.reshape(ops.transpose(found, [0, 2, 3, 1]), [-1, outputs], special_zero=False)


def _quantize_products(source: Any, nodes: list[Any], rows: np.ndarray | None, as_convolutions: bool) -> None:
    """Without a sample of `rows`, only the weights are rounded."""
    ops = openvino().opset13
    matrices = [node.input_value(1).get_node().data for node in nodes]
    matrices = [x if node.get_transpose_b() else x.T for x, node in zip(matrices, nodes, strict=True)]
    if rows is None:
        for node, matrix in zip(nodes, matrices, strict=True):
            product = ops.matmul(source, _int8_groups(matrix), transpose_a=False, transpose_b=True)
            node.output(0).replace(product.output(0))
        return
    factors = smoothing(rows, np.concatenate(matrices))
    matrices, source = [x * factors for x in matrices], ops.multiply(source, constant(1 / factors[None]))
    if len(factors) % GROUP == 0:
        matrices, source = [rotate(x) for x in matrices], _rotated(source, len(factors))
    source, steps = _int8_tokens(source)
    for node, matrix in zip(nodes, matrices, strict=True):
        if as_convolutions:
            product = _convolve(source, matrix)
        else:
            product = ops.matmul(source, _int8_rows(matrix, meets_int8=True), transpose_a=False, transpose_b=True)
        node.output(0).replace(ops.multiply(product, steps).output(0))
