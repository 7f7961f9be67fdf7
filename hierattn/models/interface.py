"""The one captioner interface, against which all decoding and training is written."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from hierattn.models.network import Network, Tensors
from hierattn.models.ops import NEVER, sizes
from hierattn.models.packing import Packing, caption_lengths
from hierattn.models.rows import Grid, Rows
from hierattn.tokens import NULL, START, UNKNOWN

Memory = Any
State = Any  # Any nest of `[rows, ...]` tensors.


@dataclass(frozen=True)
class Dimensions:
    """What the data decides about a model."""

    words: int
    widths: dict[str, int]  # Of each branch's features.
    unknown: bool = False


class Forced(NamedTuple):
    logits: tf.Tensor  # [N, V], for the real tokens in `packing`'s order
    packing: Packing
    penalty: tf.Tensor  # [rows]


class CaptionModel(Network):
    #: Which of "global" and "local" it reads.
    branches: tuple[str, ...]
    b_out: tf.Variable

    def __init__(self, dimensions: Dimensions, seed: int) -> None:
        super().__init__(seed)
        self.words = dimensions.words
        #: Added to the logits when decoding, so that NULL, START and UNKNOWN are never chosen.
        self.banned = np.zeros(self.words, np.float32)
        self.banned[[NULL, START, UNKNOWN] if dimensions.unknown else [NULL, START]] = NEVER

    def start_at_frequencies(self, counts: np.ndarray) -> None:
        """Sets the output bias from each word's count.

        Otherwise the first steps saturate the layers below it, only to learn which words are common.
        """
        self.b_out.assign(np.log((counts + 0.1) / counts.sum()).astype(np.float32))  # No word's share is 0.

    def encode(self, regions: Tensors) -> Memory:
        """All the per-image work, from `{branch: [B, R, D]}`."""
        raise NotImplementedError

    def specialize(self, memory: Memory, steps: int) -> Memory:
        """Adds whatever pays for itself over about `steps` row-steps per image. No result changes."""
        return memory

    def initial_state(self, memory: Memory, rows: Rows) -> State:
        raise NotImplementedError

    def step(self, memory: Memory, state: State, words: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, State, Tensors]:
        """From ids `[rows]` or soft one-hots `[rows, V]` to the next word's logits, state and attention."""
        raise NotImplementedError

    def teacher_force(
        self, memory: Memory, captions: tf.Tensor, seed: tf.Tensor | None = None, penalize: bool = False
    ) -> Forced:
        """Logits for `captions` `[B, S, T]`: words, END, then NULL. A seed turns dropout on."""
        raise NotImplementedError

    def call(self, regions: Tensors, captions: tf.Tensor) -> tf.Tensor:
        """Word probabilities `[B, S, T, V]` under teacher forcing, zero on padding."""
        forced = self.teacher_force(self.encode(regions), captions)
        return tf.reshape(forced.packing.unpack(tf.nn.softmax(forced.logits)), [*sizes(captions), self.words])


def forcing_inputs(captions: tf.Tensor) -> tuple[tf.Tensor, Packing, Grid]:
    """Each step's previous word `[rows, T]`, the packing of the targets, and the rows' layout."""
    images, width, steps = sizes(captions)
    flat = tf.reshape(captions, [images * width, steps])
    previous = tf.pad(flat[:, :-1], [[0, 0], [1, 0]], constant_values=START)
    return previous, Packing(caption_lengths(flat), steps), Grid(images, width)
