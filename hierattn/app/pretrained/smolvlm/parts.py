"""The graph of `fused.py` a block at a time, so that converting it needs the memory of only one block."""

from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf

from hierattn.app.pretrained.smolvlm import fused
from hierattn.app.pretrained.smolvlm.model import SmolVLMCaptioner, shown_blocks
from hierattn.models.graph import Graph, GraphInParts, Part
from hierattn.system.console import progress

OUTPUTS = ("logits", "attention", "new keys and values")


def trace_in_parts(model: SmolVLMCaptioner, depth: int, load_block: Callable[[int], None]) -> GraphInParts | None:
    """`model` has a single block, into which `load_block` puts the weights of each of the `depth` blocks in turn.

    It is None if the Keras model has been changed, so that the graph no longer gives its results.
    """
    if not fused.agrees(model):
        return None
    inputs = fused.probe(model, depth)
    known = dict(inputs)  # For each name, its shape and its value on the probe.

    def part(function: tf.function, names: Sequence[str], results: Sequence[str]) -> Part:
        shapes, examples = zip(*(known[name] for name in names), strict=True)
        graph = Graph(function.get_concrete_function(*shapes), examples, model=model)
        for name, output, value in zip(results, graph.function.outputs, graph(*examples), strict=True):
            known[name] = tf.TensorSpec(output.shape, output.dtype), value
        return Part(graph, names, results)

    @tf.function(autograph=False)
    def embed(*tensors: tf.Tensor) -> list[tf.Tensor]:
        return tf.nest.flatten(fused.embed(model, *tensors))

    @tf.function(autograph=False)
    def run_block(x: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, *layout: tf.Tensor) -> list[tf.Tensor]:
        return fused.run_block(model.blocks[0], x, keys, values, fused.Layout(*layout))

    @tf.function(autograph=False)
    def finish(x: tf.Tensor, wanted: tf.Tensor, *rest: tf.Tensor) -> list[tf.Tensor]:
        return fused.finish(model, x, wanted, new=rest[: 2 * depth], shown=rest[2 * depth :])

    def parts() -> Iterator[Part]:
        yield part(embed, ["tokens", "regions", "places", "sees"], ["x", *fused.Layout._fields])
        new, attention = [], []
        with progress("convert", depth, unit="block") as bar:
            for number in range(depth):
                load_block(number)
                new += [f"keys {number}", f"values {number}"]
                attention.append(f"attention {number}")
                names = ["x", f"old keys {number}", f"old values {number}", *fused.Layout._fields]
                yield part(run_block, names, ["x", *new[-2:], attention[-1]])
                bar.update()
        yield part(finish, ["x", "wanted", *new, *shown_blocks(attention)], OUTPUTS)

    return GraphInParts(parts(), list(inputs), OUTPUTS, fused.about(model, depth))
