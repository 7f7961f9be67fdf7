"""Yan et al.'s coherence discriminator, `sigmoid(V_i . V_w)`, with SigLIP's two vectors as `V_i` and `V_w`."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from hierattn import layers
from hierattn.config.models import SIGLIP_BRANCH
from hierattn.layers.core import Layer, product
from hierattn.models.base import Discriminator, Scores, Tensors
from hierattn.models.discriminators.fused import FusedDistilled
from hierattn.models.discriminators.model import LSTMDiscriminator
from hierattn.models.ops import sizes

#: The names of the head's weights begin with this.
HEAD = "head/"


class Head(Layer):
    """Corrects the image's vector and the bias. The correction starts at zero, where the logit is SigLIP's own."""

    def __init__(self, width: int, units: int, scale: float, bias: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width, self.scale, self.bias = width, scale, bias
        self.down = self.matrix("w_down", width, units)
        self.up = self.uniform("w_up", (units, width), 0.0)
        # Through this vector, a caption can score higher or lower whatever the image.
        self.shift, self.offset = self.uniform("b", (width,), 0.0), self.uniform("offset", (1,), 0.0)

    def call(self, image: tf.Tensor) -> Tensors:
        correction = product(tf.tanh(product(image * self.width**0.5, self.down)), self.up) + self.shift
        return {"image": self.scale * image + correction, "bias": tf.zeros_like(image[:, 0]) + self.bias + self.offset}


def _match(memory: Tensors, caption: tf.Tensor) -> Scores:
    """From the captions' unit vectors `[B, S, D]`."""
    image = memory["image"][:, None] + tf.zeros_like(caption)
    return Scores(tf.reduce_sum(image * caption, -1) + memory["bias"][:, None], (image, caption))


class SiglipDiscriminator(Discriminator):
    """SigLIP's frozen text tower reads the decoded caption, so this suits any vocabulary."""

    branches = (SIGLIP_BRANCH,)

    def __init__(
        self, read: Callable[[tf.Tensor], tf.Tensor], scale: float, bias: float, units: int = 512, **kwargs: Any
    ) -> None:
        """`read` takes a captioner's ids `[rows, T]` to the tower's unit vectors. `scale` and `bias` are SigLIP's."""
        super().__init__(**kwargs)
        self.read = read
        self.head = Head(self.widths[SIGLIP_BRANCH], units, scale, bias, name="head")

    def encode(self, regions: Tensors, training: bool = False) -> Tensors:
        return self.head(regions[SIGLIP_BRANCH][:, 0])

    def score(self, memory: Tensors, words: tf.Tensor, mask: tf.Tensor, training: bool = False) -> Scores:
        images, sequences, steps = sizes(words)
        vectors = self.read(tf.reshape(words, [-1, steps]))
        return _match(memory, tf.reshape(vectors, [images, sequences, self.head.width]))


class DistilledSiglipDiscriminator(LSTMDiscriminator):
    """The paper's LSTM stands in for the text tower, which is too slow for roll-outs. Distillation trains it."""

    fused_class = FusedDistilled
    branches = (SIGLIP_BRANCH,)

    def __init__(self, scale: float, bias: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.projection = layers.Affine(self.widths[SIGLIP_BRANCH], name="caption")
        self.head = Head(self.widths[SIGLIP_BRANCH], self.units, scale, bias, name="head")

    def encode(self, regions: Tensors, training: bool = False) -> Tensors:
        return self.head(regions[SIGLIP_BRANCH][:, 0])

    def score(self, memory: Tensors, words: tf.Tensor, mask: tf.Tensor, training: bool = False) -> Scores:
        # The sum of the words' embeddings is much quicker to learn than the LSTM. A word that is repeated counts once.
        chosen = words if words.dtype.is_floating else tf.one_hot(words, self.words)
        bag = self.embedding(tf.reduce_max(chosen * mask[..., None], 2))
        caption = self.projection(tf.concat([self.read_to_end(words, mask), bag], -1))
        return _match(memory, tf.math.l2_normalize(caption, -1))
