"""SmolVLM's language model as one graph for decoding, which the engine converts and `ChatSession` drives.

It reads any tokens on top of a cache of keys and values, and a mask says which of them each token sees. So the same
graph reads prompts, takes a beam's step and scores sentences. K is the number of key heads, G that of the query
heads for each, H a head's width and C the cache's length.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from hierattn.app.pretrained.base import IMAGE_TOKEN
from hierattn.app.pretrained.smolvlm.llama import rotation
from hierattn.app.pretrained.smolvlm.model import SmolVLMCaptioner, shown_blocks
from hierattn.models.graph import Graph
from hierattn.system.runtime import exact_products

LONGEST_PROMPT, LONGEST_ANSWER = 3072, 1024
#: Added to the score of a token that is not seen. Unlike `NEVER`, it fits in every type that an engine computes in.
UNSEEN = -3e4
#: How far its logits may be from the Keras model's, as a share of their norm, in float32 and in bfloat16.
TOLERANCE, ROUNDED_TOLERANCE = 2e-3, 0.1


def _agrees(model: SmolVLMCaptioner, read: Callable[..., list[tf.Tensor]]) -> bool:
    """Whether `read` gives the Keras model's logits for the second word of a caption of two random regions."""
    image = np.random.default_rng(0).standard_normal((1, 2, model.units), np.float32)
    word = int(model.after_image[-1])
    expected = model.teacher_force(model.encode({"global": tf.constant(image)}), tf.constant([[[word, word]]]))[0]
    tokens = np.array([[*model.before_image, IMAGE_TOKEN, IMAGE_TOKEN, *model.after_image, word]], np.int32)
    regions, length = np.zeros((*tokens.shape, model.units), np.float32), tokens.shape[1]
    regions[tokens == IMAGE_TOKEN] = image[0]
    # The cache may not be empty, so it has one place, which no token sees.
    sees = np.pad(np.tri(length, dtype=np.float32), [(0, 0), (1, 0)])[None]
    cache = [tf.zeros([1, model.blocks[0].key_heads, 1, model.blocks[0].head_units])] * (2 * len(model.blocks))
    found = read(tokens, regions, tf.range(length)[None], sees, tf.constant([length - 1]), *cache)[0]
    tolerance = ROUNDED_TOLERANCE if model.output_layer.precision.rounded else TOLERANCE
    return bool(tf.norm(found[0] - expected[0, 0, 1]) <= tolerance * tf.norm(expected[0, 0, 1]))


def trace(model: SmolVLMCaptioner) -> Graph | None:
    """None if the Keras model has been changed, so that this graph no longer gives its results."""
    heads, k, h = model.blocks[0].heads, model.blocks[0].key_heads, model.blocks[0].head_units
    # The angles are tabulated, since bfloat16 cannot compute them.
    tables = [x.numpy()[:, 0] for x in rotation(tf.range(LONGEST_PROMPT + LONGEST_ANSWER), h, model.rope_base)]

    def read(
        tokens: tf.Tensor,  # [B, T]
        regions: tf.Tensor,  # [B, T, units], read where the token is IMAGE_TOKEN
        places: tf.Tensor,  # [B, T]
        sees: tf.Tensor,  # [B, T, C + T]: 1 for a token that this one attends to
        wanted: tf.Tensor,  # The tokens whose logits are wanted, by their number in `[B * T]`
        *cache: tf.Tensor,  # For each block, its keys and its values `[B, K, C, H]`
    ) -> list[tf.Tensor]:
        images, steps, cached = tf.shape(tokens)[0], tf.shape(tokens)[1], tf.shape(cache[0])[2]
        by_token, by_head = tf.stack([images, steps, heads + 2 * k, h]), tf.stack([images, heads, steps, h])
        by_key_head, lengths = tf.stack([images, k, -1, h]), tf.stack([cached, steps])
        words = model.embedding(tf.maximum(tokens, 0))
        x = tf.reshape(tf.where(tf.equal(tokens, IMAGE_TOKEN)[..., None], regions, words), [-1, model.units])
        cos, sin = (tf.expand_dims(tf.gather(table, places), 1) for table in tables)  # [B, 1, T, H]
        mask = tf.tile((1 - sees)[:, None] * UNSEEN, [1, 1, heads // k, 1])  # [B, 1, G * T, C + T]
        new, attention = [], []
        for block, old_keys, old_values in zip(model.blocks, cache[::2], cache[1::2], strict=True):
            projected = tf.reshape(block.query_key_value(block.attention_norm(x)), by_token)
            rotated, values = tf.split(tf.transpose(projected, [0, 2, 1, 3]), [heads + k, k], 1)
            rotated = rotated * cos + tf.concat(tf.split(rotated, 2, 3)[::-1], 3) * sin
            query, keys = tf.split(rotated, [heads, k], 1)
            query = tf.reshape(query, by_key_head)  # [B, K, G * T, H]
            scores = tf.concat([tf.matmul(query, x, transpose_b=True) for x in (old_keys, keys)], 3)
            on_old, on_new = tf.split(tf.nn.softmax(scores * h**-0.5 + mask), lengths, 3, num=2)
            mixed = tf.transpose(tf.reshape(on_old @ old_values + on_new @ values, by_head), [0, 2, 1, 3])
            x += block.mix(tf.reshape(mixed, [-1, model.units]))
            gate, up = tf.split(block.gate_up(block.feed_forward_norm(x)), 2, 1)
            x += block.down(gate * tf.sigmoid(gate) * up)
            new += [keys, values]
            attention.append(on_old)
        shown = tf.reshape(tf.add_n(shown_blocks(attention)), [images, heads, steps, cached])
        logits = model.output_layer(model.norm(tf.gather(x, wanted)))
        stacked = tf.reshape(tf.concat(new, 0), [len(new), images, k, steps, h])
        return [logits, tf.reduce_sum(shown, 1), stacked]  # [wanted, V], [B, T, C] and the tokens' keys and values

    with tf.device("/CPU:0"), exact_products():
        if not _agrees(model, read):
            return None
    integers = tf.TensorSpec([None, None], tf.int32)
    inputs = [integers, tf.TensorSpec([None, None, model.units]), integers, tf.TensorSpec([None, None, None])]
    inputs.append(tf.TensorSpec([None], tf.int32))
    cache = [tf.TensorSpec([None, k, None, h])] * (2 * len(model.blocks))
    about = {
        "depth": len(model.blocks),
        "key_heads": k,
        "head_units": h,
        "units": model.units,
        "first_cache": len(inputs),
        "longest_prompt": LONGEST_PROMPT,
        "banned": np.asarray(model.banned).tolist(),
    }
    function = tf.function(read, autograph=False).get_concrete_function(*inputs, *cache)
    random, places = np.random.default_rng(0), np.array([[3, 4], [5, 6]], np.int32)
    regions, *past = (
        random.standard_normal(x, np.float32) for x in [(2, 2, model.units), *[(2, k, 3, h)] * len(cache)]
    )
    sees = np.tile(np.tri(2, 5, 3, np.float32), (2, 1, 1))
    probe = [np.where(places == 3, IMAGE_TOKEN, places), regions, places, sees, np.array([1, 2], np.int32), *past]
    return Graph(function, probe, about, model=model)
