"""SigLIP's text encoder, for inference."""

import tensorflow as tf

from hierattn.models.precision import FLOAT32, Precision
from hierattn.models.siglip.transformer import EPSILON, HEAD_WIDTH, NamedArrays, Part, Transformer, depth_of

#: Texts that go through the tower together. Their activations then stay in the processor's cache.
CHUNK = 8


class TextTower(Transformer):
    """Every token attends to every other, padding included. The text's vector is read at the last place."""

    def __init__(self, checkpoint: NamedArrays, precision: Precision = FLOAT32) -> None:
        prefix = "text_model."
        weights = {name.removeprefix(prefix): checkpoint[name] for name in checkpoint if name.startswith(prefix)}
        table = weights["embeddings.token_embedding.weight"]
        super().__init__(weights, depth_of(weights), table.shape[1] // HEAD_WIDTH, EPSILON, precision)
        self.table, self.length = self.frozen(table), self.places.shape[0]
        self.last_norm, self.head = self.part(weights, "final_layer_norm"), self.part(weights, "head")
        self._traced_block = tf.function(self.block, autograph=False)  # The layers share their traces.

    def block(self, x: tf.Tensor, parts: list[Part], is_last: bool) -> tf.Tensor:
        """The last block computes only the last place, since nothing reads the others."""
        norm, to_query, to_key, to_value, mix, *rest = parts
        y = self.norm(x, norm)
        key, value = (self.by_head(self.dense(y, part), self.length) for part in (to_key, to_value))
        if is_last:
            x, y = x[self.length - 1 :: self.length], y[self.length - 1 :: self.length]
        query = self.by_head(self.dense(y, to_query), 1 if is_last else self.length)
        weights = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) * HEAD_WIDTH**-0.5)
        mixed = tf.reshape(tf.transpose(tf.matmul(weights, value), [0, 2, 1, 3]), [-1, self.units])
        return self.perceptron(x + self.dense(mixed, mix), *rest)

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        """From ids `[texts, length]` to unit vectors `[texts, units]`."""
        x = tf.reshape(tf.gather(self.table.value(), tokens) + self.places, [-1, self.units])
        for number, parts in enumerate(self.blocks, 1):
            values = [[weight.value() for weight in part] for part in parts]
            x = self._traced_block(x, values, number == len(self.blocks))
        return tf.math.l2_normalize(self.dense(self.norm(x, self.last_norm), self.head), 1)

    def each_distinct_once(self, tokens: tf.Tensor) -> tf.Tensor:
        """The results of `call`, for any number of texts. Equal ones are computed once."""
        distinct, place = tf.raw_ops.UniqueV2(x=tokens, axis=[0])
        distinct = tf.ensure_shape(distinct, [None, self.length])

        def add_chunk(done: tf.Tensor) -> list[tf.Tensor]:
            start = tf.shape(done)[0]
            return [tf.concat([done, self.call(distinct[start : start + CHUNK])], 0)]

        (vectors,) = tf.while_loop(
            lambda done: tf.shape(done)[0] < tf.shape(distinct)[0],
            add_chunk,
            [tf.zeros([0, self.units])],
            shape_invariants=[tf.TensorShape([None, self.units])],
            parallel_iterations=1,
        )
        return tf.stop_gradient(tf.gather(vectors, place))
