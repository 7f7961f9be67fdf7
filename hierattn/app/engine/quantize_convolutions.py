"""int8 for the convolutions of a ResNet, in an OpenVINO model.

A map that leaves a ReLU is rounded to bytes with one fixed scale, which takes little time. Each kernel has a scale for
each output channel, and its bias takes away the mean error of its rounding (Nagel et al., 2019).
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hierattn.app.engine.library import core, openvino
from hierattn.app.engine.network import precision_settings
from hierattn.app.engine.quantize import constant, in_bytes, row_scales

#: The stem and the first block stay as they are. Their channels differ so much in size that bytes would cause most of
#: the whole network's error there.
EXACT_CONVOLUTIONS = 5
#: The bytes reach this many times the largest value of the drawn examples. A photograph's few larger ones are cut off.
HEADROOM = 1.25


class Calibration(NamedTuple):
    """What a map holds on the examples."""

    largest: float
    means: np.ndarray  # [channel]


def has_resnet(model: Any) -> bool:
    return len(_convolutions(model)) > EXACT_CONVOLUTIONS


def convolutions_to_int8(model: Any, examples: Sequence[np.ndarray]) -> None:
    """`examples` are pictures. Without any, nothing changes."""
    readers = defaultdict(list)
    for node in _convolutions(model)[EXACT_CONVOLUTIONS:]:
        if (source := _before_padding(node.input_value(0))).get_node().get_type_name() == "Relu":
            readers[source].append(node)
    if not (readers and examples):
        return
    for source, seen in _calibrate(model, list(readers), examples).items():
        _round_map(source, HEADROOM * seen.largest)
        for node in readers[source]:
            _round_kernel(node, seen.means)
    model.validate_nodes_and_infer_types()


def _convolutions(model: Any) -> list[Any]:
    return [node for node in model.get_ordered_ops() if node.get_type_name() == "Convolution"]


def _before_padding(output: Any) -> Any:
    node = output.get_node()
    return node.input_value(0) if node.get_type_name() == "Pad" else output


def _calibrate(model: Any, sources: list[Any], examples: Sequence[np.ndarray]) -> dict[Any, Calibration]:
    ov, ops = openvino(), openvino().opset13
    summaries = [reduce(source, [0, 2, 3]) for source in sources for reduce in (ops.reduce_max, ops.reduce_mean)]
    probe = core().compile_model(ov.Model(summaries, model.get_parameters()), "CPU", precision_settings(False))
    found = [np.array(values) for values in zip(*(probe(example).to_tuple() for example in examples), strict=True)]
    return {
        source: Calibration(float(largest.max()), means.mean(0))
        for source, largest, means in zip(sources, found[::2], found[1::2], strict=True)
    }


def _round_map(source: Any, largest: float) -> None:
    """A shortcut goes on reading the exact map, or the errors of all the blocks would add up along it."""
    readers = [x for x in source.get_target_inputs() if x.get_node().get_type_name() in ("Convolution", "Pad")]
    low, high = constant(0), constant(max(largest, 1e-6))
    rounded = openvino().opset13.fake_quantize(source, low, high, low, high, levels=256)
    for reader in readers:
        reader.replace_source_output(rounded.output(0))


def _round_kernel(convolution: Any, means: np.ndarray) -> None:
    ops = openvino().opset13
    # OpenVINO has put a transposition after TensorFlow's kernel, to make it `[out, in, height, width]`.
    stored, order = (value.get_node().data for value in convolution.input_value(1).get_node().input_values())
    kernel = stored.transpose(order)
    rows = kernel.transpose(0, 2, 3, 1).reshape(len(kernel), -1)  # In a row, input channels are neighbours.
    scales = row_scales(rows, meets_int8=True)[:, :, None, None]
    mean_error = (np.rint(kernel / scales) * scales - kernel).sum((2, 3)) @ means
    convolution.input(1).replace_source_output(in_bytes(kernel, scales))
    readers = convolution.output(0).get_target_inputs()
    corrected = ops.add(convolution, constant(-mean_error[None, :, None, None]))
    for reader in readers:
        reader.replace_source_output(corrected.output(0))
