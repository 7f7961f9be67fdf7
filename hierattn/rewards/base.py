"""The one interface of rewards."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from hierattn.data.text.vocabulary import Vocabulary
from hierattn.decoding.rollouts import Scorer
from hierattn.models.base import Tensors
from hierattn.models.flat import call_per_image
from hierattn.models.rows import Rows


class Reward:
    """A reward writes `score`, and `encode` if it needs anything of the image. Both run inside the graph."""

    #: Which of the "global" and "local" features `encode` reads.
    branches: tuple[str, ...] = ()

    def __init__(
        self,
        vocabulary: Vocabulary | None = None,
        references: Sequence[Sequence[str]] = (),
        image_paths: Sequence[Path] = (),
    ) -> None:
        """The last two have each training image's captions and file, by the numbers that `encode` gets."""
        self.vocabulary, self.references, self.image_paths = vocabulary, references, image_paths

    def encode(self, regions: Tensors, images: tf.Tensor) -> Any:
        """From `{branch: [B, R, D]}` and the images' numbers `[B]` to any nest of `[B, ...]` tensors."""
        return {}

    def score(self, memory: Any, tokens: tf.Tensor) -> tf.Tensor:
        """From captions `[B, S, T]`, as words, END and then zeros, to their rewards `[B, S]`."""
        raise NotImplementedError

    def _score_rows(self, memory: Any, tokens: tf.Tensor, rows: Rows) -> tf.Tensor:
        """`score` for captions in flat rows. Our own rewards implement this method instead."""

        def score(memory: Any, tokens: tf.Tensor) -> tf.Tensor:
            rewards = tf.cast(self.score(memory, tokens), tf.float32)
            return tf.ensure_shape(rewards, tokens.shape[:2])  # `tf.numpy_function` does not say its result's shape.

        return tf.ensure_shape(call_per_image(score, memory, tokens, rows), [None])

    def _completion_scorer(self, memory: Any, sampled: tf.Tensor) -> Scorer:
        """Returns a function that scores roll-outs that continue `sampled`."""
        return lambda tokens, rows, parent, kept: self._score_rows(memory, tokens, rows)
