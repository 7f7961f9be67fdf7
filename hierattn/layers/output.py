"""From a captioner's hidden state to the next word's logits."""

from typing import Any

import keras
import tensorflow as tf

from hierattn.layers.core import Affine, Layer


class LinearOutput(Layer):
    """`h W_out + b_out`: Yan et al.'s eq. 4b."""

    def __init__(self, words: int, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dropout = keras.layers.Dropout(dropout)
        self.logits = Affine(words, "w_out", "b_out")

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        return self.logits(self.dropout(inputs["hidden"], training=training))


class DeepOutput(LinearOutput):
    """The authors' code puts `tanh(h W_dh + b_dh + z W_ctx2out + x)` in the place of `h`."""

    def __init__(self, words: int, units: int, dropout: float = 0.0, **kwargs: Any) -> None:
        """`units` is the width of the word's embedding `x`."""
        super().__init__(words, dropout, **kwargs)
        self.hidden = Affine(units, "w_dh", "b_dh")
        self.context = Affine(units, "w_ctx2out", None)

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        hidden = self.dropout(inputs["hidden"], training=training)
        mixed = tf.tanh(self.hidden(hidden) + self.context(inputs["context"]) + inputs["word"])
        return self.logits(self.dropout(mixed, training=training))
