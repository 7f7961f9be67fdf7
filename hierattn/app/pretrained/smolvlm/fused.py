"""SmolVLM's language model as one graph for decoding, which the engine converts and `ChatSession` drives.

It reads any tokens on top of a cache of keys and values, and a mask says which of them each token sees. So the same
graph reads prompts, takes a beam's step and scores sentences. K is the number of key heads, G that of the query
heads for each, H a head's width and C the cache's length.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from hierattn.app.pretrained.base import IMAGE_TOKEN
from hierattn.app.pretrained.smolvlm.llama import DecoderBlock, rotation
from hierattn.app.pretrained.smolvlm.model import SmolVLMCaptioner, shown_blocks
from hierattn.models.graph import Graph
from hierattn.system.runtime import exact_products

LONGEST_PROMPT, LONGEST_ANSWER = 3072, 1024
#: Added to the score of a token that is not seen. Unlike `NEVER`, it fits in every type that an engine computes in.
UNSEEN = -3e4
#: How far its logits may be from the Keras model's, as a share of their norm, in float32 and in bfloat16.
TOLERANCE, ROUNDED_TOLERANCE = 2e-3, 0.1


#: The graph's first inputs. After them come each block's keys and its values, `[B, K, C, H]`.
INPUTS = (
    "tokens",  # [B, T]
    "regions",  # [B, T, units], read where the token is IMAGE_TOKEN
    "places",  # [B, T]
    "sees",  # [B, T, C + T]: 1 for a token that this one attends to
    "wanted",  # The tokens whose logits are wanted, by their number in `[B * T]`
)


class Layout(NamedTuple):
    """What all the blocks share: the rotation, the mask and four shapes."""

    cos: tf.Tensor  # [B, 1, T, H]
    sin: tf.Tensor
    mask: tf.Tensor  # [B, 1, G * T, C + T]
    by_token: tf.Tensor
    by_head: tf.Tensor
    by_key_head: tf.Tensor
    lengths: tf.Tensor  # C and T


def embed(
    model: SmolVLMCaptioner, tokens: tf.Tensor, regions: tf.Tensor, places: tf.Tensor, sees: tf.Tensor
) -> tuple[tf.Tensor, Layout]:
    """The first block's input `[B * T, units]`."""
    heads, k, h = model.blocks[0].heads, model.blocks[0].key_heads, model.blocks[0].head_units
    with tf.init_scope():  # The angles are tabulated, since bfloat16 cannot compute them.
        tables = [x.numpy()[:, 0] for x in rotation(tf.range(LONGEST_PROMPT + LONGEST_ANSWER), h, model.rope_base)]
    images, steps = tf.shape(tokens)[0], tf.shape(tokens)[1]
    words = model.embedding(tf.maximum(tokens, 0))
    x = tf.reshape(tf.where(tf.equal(tokens, IMAGE_TOKEN)[..., None], regions, words), [-1, model.units])
    cos, sin = (tf.expand_dims(tf.gather(table, places), 1) for table in tables)
    return x, Layout(
        cos,
        sin,
        mask=tf.tile((1 - sees)[:, None] * UNSEEN, [1, 1, heads // k, 1]),
        by_token=tf.stack([images, steps, heads + 2 * k, h]),
        by_head=tf.stack([images, heads, steps, h]),
        by_key_head=tf.stack([images, k, -1, h]),
        lengths=tf.stack([tf.shape(sees)[2] - steps, steps]),
    )


def run_block(
    block: DecoderBlock, x: tf.Tensor, old_keys: tf.Tensor, old_values: tf.Tensor, layout: Layout
) -> list[tf.Tensor]:
    """The block's output, its tokens' keys and values, and their attention to the cache."""
    heads, k, h = block.heads, block.key_heads, block.head_units
    projected = tf.reshape(block.query_key_value(block.attention_norm(x)), layout.by_token)
    rotated, values = tf.split(tf.transpose(projected, [0, 2, 1, 3]), [heads + k, k], 1)
    rotated = rotated * layout.cos + tf.concat(tf.split(rotated, 2, 3)[::-1], 3) * layout.sin
    query, keys = tf.split(rotated, [heads, k], 1)
    query = tf.reshape(query, layout.by_key_head)  # [B, K, G * T, H]
    scores = tf.concat([tf.matmul(query, x, transpose_b=True) for x in (old_keys, keys)], 3)
    on_old, on_new = tf.split(tf.nn.softmax(scores * h**-0.5 + layout.mask), layout.lengths, 3, num=2)
    mixed = tf.transpose(tf.reshape(on_old @ old_values + on_new @ values, layout.by_head), [0, 2, 1, 3])
    x += block.mix(tf.reshape(mixed, [-1, block.units]))
    gate, up = tf.split(block.gate_up(block.feed_forward_norm(x)), 2, 1)
    return [x + block.down(gate * tf.sigmoid(gate) * up), keys, values, on_old]


def finish(
    model: SmolVLMCaptioner, x: tf.Tensor, wanted: tf.Tensor, new: Sequence[tf.Tensor], shown: Sequence[tf.Tensor]
) -> list[tf.Tensor]:
    """The logits `[wanted, V]`, the attention `[B, T, C]`, and the `new` keys and values as one tensor."""
    heads, k, h = model.blocks[0].heads, model.blocks[0].key_heads, model.blocks[0].head_units
    images, steps = tf.shape(new[0])[0], tf.shape(new[0])[2]
    attention = tf.reshape(tf.add_n(list(shown)), [images, heads, steps, tf.shape(shown[0])[3]])
    logits = model.output_layer(model.norm(tf.gather(x, wanted)))
    return [logits, tf.reduce_sum(attention, 1), tf.reshape(tf.concat(list(new), 0), [len(new), images, k, steps, h])]


def read(model: SmolVLMCaptioner, *inputs: tf.Tensor) -> list[tf.Tensor]:
    """The whole graph, from `INPUTS` and the cache."""
    tokens, regions, places, sees, wanted, *cache = inputs
    (x, layout), new, attention = embed(model, tokens, regions, places, sees), [], []
    for block, old_keys, old_values in zip(model.blocks, cache[::2], cache[1::2], strict=True):
        x, keys, values, on_old = run_block(block, x, old_keys, old_values, layout)
        new += [keys, values]
        attention.append(on_old)
    return finish(model, x, wanted, new, shown_blocks(attention))


def agrees(model: SmolVLMCaptioner) -> bool:
    """Whether `read` gives the Keras model's logits for the second word of a caption of two random regions."""
    image = np.random.default_rng(0).standard_normal((1, 2, model.units), np.float32)
    word = int(model.after_image[-1])
    tokens = np.array([[*model.before_image, IMAGE_TOKEN, IMAGE_TOKEN, *model.after_image, word]], np.int32)
    regions, length = np.zeros((*tokens.shape, model.units), np.float32), tokens.shape[1]
    regions[tokens == IMAGE_TOKEN] = image[0]
    # The cache may not be empty, so it has one place, which no token sees.
    sees = np.pad(np.tri(length, dtype=np.float32), [(0, 0), (1, 0)])[None]
    with tf.device("/CPU:0"), exact_products():
        cache = [tf.zeros([1, model.blocks[0].key_heads, 1, model.blocks[0].head_units])] * (2 * len(model.blocks))
        expected = model.teacher_force(model.encode({"global": tf.constant(image)}), tf.constant([[[word, word]]]))[0]
        found = read(model, tokens, regions, tf.range(length)[None], sees, tf.constant([length - 1]), *cache)[0]
    tolerance = ROUNDED_TOLERANCE if model.output_layer.precision.rounded else TOLERANCE
    return bool(tf.norm(found[0] - expected[0, 0, 1]) <= tolerance * tf.norm(expected[0, 0, 1]))


def probe(model: SmolVLMCaptioner, depth: int) -> dict[str, tuple[tf.TensorSpec, np.ndarray]]:
    """For each of the graph's inputs, its shape and a small example."""
    k, h = model.blocks[0].key_heads, model.blocks[0].head_units
    random, places = np.random.default_rng(0), np.array([[3, 4], [5, 6]], np.int32)
    integers, cached = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None, k, None, h])
    inputs = {
        "tokens": (integers, np.where(places == 3, IMAGE_TOKEN, places)),
        "regions": (tf.TensorSpec([None, None, model.units]), random.standard_normal((2, 2, model.units), np.float32)),
        "places": (integers, places),
        "sees": (tf.TensorSpec([None, None, None]), np.tile(np.tri(2, 5, 3, np.float32), (2, 1, 1))),
        "wanted": (tf.TensorSpec([None], tf.int32), np.array([1, 2], np.int32)),
    }
    for number, kind in itertools.product(range(depth), ("keys", "values")):
        inputs[f"old {kind} {number}"] = cached, random.standard_normal((2, k, 3, h), np.float32)
    return inputs


def about(model: SmolVLMCaptioner, depth: int) -> dict[str, Any]:
    return {
        "depth": depth,
        "key_heads": model.blocks[0].key_heads,
        "head_units": model.blocks[0].head_units,
        "units": model.units,
        "first_cache": len(INPUTS),
        "longest_prompt": LONGEST_PROMPT,
        "banned": np.asarray(model.banned).tolist(),
    }


def trace(model: SmolVLMCaptioner) -> Graph | None:
    """None if the Keras model has been changed, so that this graph no longer gives its results."""
    if not agrees(model):
        return None
    shapes, examples = zip(*probe(model, len(model.blocks)).values(), strict=True)
    function = tf.function(lambda *inputs: read(model, *inputs), autograph=False).get_concrete_function(*shapes)
    return Graph(function, examples, about(model, len(model.blocks)), model=model)
