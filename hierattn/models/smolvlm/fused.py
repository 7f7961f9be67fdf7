"""SmolVLM for decoding outside a graph. Its blocks share two traced functions, where a graph would trace each.

The prompt goes through the plain block. A word's step works on flat rows, so finished ones cost nothing, and
finds the prompt's keys and values already in the order that its products read.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from hierattn.models.base import CaptionModel, Tensors
from hierattn.models.flat import FusedCaptioner, ProbeSize
from hierattn.models.rows import Grid, Rows
from hierattn.models.smolvlm.llama import DecoderBlock, adapted, decoder_block, rms_norm, rotation
from hierattn.models.weights import plain_variable

Parts = dict[str, Callable[[tf.Tensor], tf.Tensor]]


class Block(NamedTuple):
    weights: list[tf.Tensor]
    keys: tf.Tensor  # [B, K, P, H], of the prompt and the image
    values: tf.Tensor


def _weights(block: DecoderBlock) -> dict[str, list[tf.Tensor]]:
    """The block's weights as tensors, which share the variables' memory."""
    return {name: [plain_variable(x).value() for x in layer.arguments] for name, layer in block.parts().items()}


def _traced(block: DecoderBlock, function: Callable[..., Any], *specs: tf.TensorSpec) -> Callable[..., Any]:
    """`function(parts, *inputs)`, as a function of the inputs and then any block's weights."""
    layout = _weights(block)

    def flat(*tensors: tf.Tensor) -> Any:
        parts = {
            name: functools.partial(rms_norm, x[0], block.epsilon) if "norm" in name else functools.partial(adapted, x)
            for name, x in tf.nest.pack_sequence_as(layout, tensors[len(specs) :]).items()
        }
        return function(parts, *tensors[: len(specs)])

    weights = [tf.TensorSpec(x.shape) for x in tf.nest.flatten(layout)]
    return tf.function(flat, autograph=False).get_concrete_function(*specs, *weights)


class FusedSmolVLM(FusedCaptioner):
    runs_eagerly = True
    probe_size = ProbeSize(images=1, regions=2, steps=1)  # The Keras model is slow outside a graph.

    def __init__(self, model: CaptionModel) -> None:
        super().__init__(model)
        block, spec = model.blocks[0], tf.TensorSpec
        self.heads, self.key_heads, self.width = block.heads, block.key_heads, block.head_units
        x, angles = spec([None, block.units]), [spec([None, 1, self.width])] * 2
        self.read_prompt = _traced(block, self._read_prompt, x, *angles)
        caches = [spec([None, self.key_heads, None, self.width])] * 4
        self.read_word = _traced(
            block, self._read_word, x, *angles, *caches, spec([], tf.int32), spec([None], tf.int32)
        )

    def _read_prompt(self, parts: Parts, x: tf.Tensor, cos: tf.Tensor, sin: tf.Tensor) -> tuple[tf.Tensor, ...]:
        places = tf.range(tf.shape(cos)[0])
        nothing = tf.zeros([tf.shape(x)[0] // tf.size(places), 0, *self.model.cache_shape])
        future = tf.cast(places > places[:, None], tf.float32)
        context = {"cos": cos, "sin": sin, "future": future, "prefix": nothing, "past": nothing[:, None]}
        x, past, _ = decoder_block(x, context, parts, self.heads, self.key_heads)
        return x, *tf.split(tf.transpose(past[:, 0], [0, 2, 1, 3]), 2, 1)

    def _read_word(self, parts: Parts, x: tf.Tensor, *inputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
        cos, sin, prompt_keys, prompt_values, keys, values, sequences, slots = inputs
        heads, k, h, images = self.heads, self.key_heads, self.width, tf.shape(prompt_keys)[0]
        rows, g = Grid(images, sequences, slots), heads // k

        def with_prompt(own: tf.Tensor, shared: tf.Tensor, transpose: bool) -> tf.Tensor:
            """`[rows, K, G, ...]` times its image's `[B, K, P, H]`."""
            beside = tf.reshape(tf.transpose(rows.group(own), [0, 2, 1, 3, 4]), [images, k, sequences * g, -1])
            product = tf.reshape(tf.matmul(beside, shared, transpose_b=transpose), [images, k, sequences, g, -1])
            return rows.flatten(tf.transpose(product, [0, 2, 1, 3, 4]))

        projected = tf.reshape(parts["query_key_value"](parts["attention_norm"](x)), [-1, heads + 2 * k, h])
        rotated, value = tf.split(projected, [heads + k, k], 1)
        query, key = tf.split(rotated * cos + tf.concat(tf.split(rotated, 2, 2)[::-1], 2) * sin, [heads, k], 1)
        keys, values = tf.concat([keys, key[:, :, None]], 2), tf.concat([values, value[:, :, None]], 2)
        query = tf.reshape(query * h**-0.5, [-1, k, g, h])
        scores = tf.concat([with_prompt(query, prompt_keys, True), tf.matmul(query, keys, transpose_b=True)], 3)
        shared, own = tf.split(tf.nn.softmax(scores), [tf.shape(prompt_keys)[2], -1], 3, num=2)
        x += parts["mix"](tf.reshape(with_prompt(shared, prompt_values, False) + own @ values, [-1, heads * h]))
        gate, up = tf.split(parts["gate_up"](parts["feed_forward_norm"](x)), 2, 1)
        return x + parts["down"](gate * tf.sigmoid(gate) * up), keys, values, tf.reduce_mean(shared, [1, 2])

    def encode(self, regions: Tensors, training: bool = False) -> list[Block]:
        """The weights are read here for each batch, since training may have changed them."""
        prompt, blocks = self.model.prompt(regions["global"]), []
        x = tf.reshape(prompt, [-1, self.model.units])
        angles = rotation(tf.range(prompt.shape[1]), self.width, self.model.rope_base)
        for weights in (tf.nest.flatten(_weights(block)) for block in self.model.blocks):
            x, keys, values = self.read_prompt(x, *angles, *weights)
            blocks.append(Block(weights, keys, values))
        return blocks

    def initial_state(self, memory: list[Block], rows: Rows) -> list[list[tf.Tensor]]:
        return [[tf.zeros([len(rows.image), self.key_heads, 0, self.width])] * 2] * len(memory)

    def step(self, memory: list[Block], state: Any, words: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, Any, Tensors]:
        assert isinstance(rows, Grid)
        place = memory[0].keys.shape[2] + state[0][0].shape[2]
        angles = rotation(tf.constant([place]), self.width, self.model.rope_base)
        layout = tf.convert_to_tensor(rows.sequences), tf.range(len(words)) if rows.slots is None else rows.slots
        (x, is_start), after, attention = self.model.embed(words), [], []
        for block, own in zip(memory, state, strict=True):
            x, *own, weights = self.read_word(x, *angles, block.keys, block.values, *own, *layout, *block.weights)
            after.append(own)
            attention.append(weights)
        logits, shown = self.model.logits_and_attention(x, is_start, attention)
        return logits, after, shown
