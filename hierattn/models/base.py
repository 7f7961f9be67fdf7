"""The two interfaces that all decoding and training is written against: a captioner's and a discriminator's."""

import inspect
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from hierattn.data.text.tokens import END, NULL, START, UNKNOWN
from hierattn.layers import LinearOutput
from hierattn.models.weights import seed_by_name

Tensors = dict[str, tf.Tensor]
#: Any nest of `[B, ...]` tensors.
Memory = Any
#: Any nest of `[B, S, ...]` tensors.
State = Any


class Network(keras.Model):
    """What captioners and discriminators share. A subclass passes on the keywords that it does not take."""

    #: Which of the "global" and "local" features it reads.
    branches: tuple[str, ...] = ()
    #: A faster implementation of exactly this class, which `selection.py` uses where it gives the same results.
    fused_class: Any = None
    built: bool

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        keras.saving.register_keras_serializable(cls.__module__.partition(".")[0])(cls)

    def __new__(cls, *args: Any, **kwargs: Any) -> "Network":
        self = super().__new__(cls)
        names = list(inspect.signature(cls.__init__).parameters)[1:]
        object.__setattr__(self, "_arguments", dict(zip(names, args, strict=False)) | kwargs)
        return self

    def __init__(self, words: int, widths: dict[str, int], seed: int = 0, **kwargs: Any) -> None:
        """`words` is the size of the vocabulary, and `widths` that of each branch's features."""
        super().__init__(**kwargs)
        self.words, self.widths, self.seed = words, dict(widths), seed

    def get_config(self) -> dict[str, Any]:
        return self._arguments | {"name": self.name, "trainable": self.trainable}

    def build(self, input_shape: Any = None) -> None:
        """Makes the weights. In our layers, their first values depend only on the seed and the weights' names."""
        if not self.built:
            with tf.init_scope():
                self._trace({name: tf.ones([1, 2, self.widths[name]]) for name in self.branches})
                seed_by_name(self, self.seed)
            self.built = True

    def get_build_config(self) -> dict[str, Any]:
        return {"built": self.built}

    def build_from_config(self, config: dict[str, Any]) -> None:
        self.build()

    def _trace(self, regions: Tensors) -> None:
        """Calls every layer once."""
        raise NotImplementedError

    def _regions(self, inputs: Tensors) -> Tensors:
        return {name: tf.cast(inputs[f"{name}_features"], tf.float32) for name in self.branches}


class CaptionModel(Network):
    """A captioner writes `encode`, `initial_state` and `step`. docs/research/extending.md has an example."""

    branches: tuple[str, ...] = ("global",)
    #: True if an all-zero region changes nothing.
    accepts_padding = True

    def __init__(self, unknown: bool = False, **kwargs: Any) -> None:
        """`unknown` says that the vocabulary has an id for unknown words."""
        super().__init__(**kwargs)
        #: Ids that decoding never chooses.
        self.banned = np.array([NULL, START, UNKNOWN] if unknown else [NULL, START])

    def encode(self, regions: Tensors, training: bool = False) -> Memory:
        """All the work that is done once for an image, from `{branch: [B, R, D]}`."""
        raise NotImplementedError

    def initial_state(self, memory: Memory) -> Any:
        """A nest of `[B, ...]` tensors. Each of an image's sequences starts from a copy."""
        raise NotImplementedError

    def step(
        self, memory: Memory, state: State, words: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, State, Tensors]:
        """From the last words `[B, S]` to the next ones' logits `[B, S, V]`, the new state and the attention.

        Gumbel training gives soft one-hots `[B, S, V]` as words. The state keeps its shapes, but for an
        axis that starts empty, which may grow. Pictures are drawn of `global_attention` and
        `local_attention`, `[B, S, R]`.
        """
        raise NotImplementedError

    def penalty(self, memory: Memory, attention: Tensors) -> tf.Tensor | float:
        """Added to each caption's maximum-likelihood loss: `[B, S]`, from the attention `[B, S, T, ...]`."""
        return 0.0

    def start_at_frequencies(self, counts: np.ndarray) -> None:
        """Sets the output bias from each word's count, for `model.word_prior`.

        Otherwise the first steps saturate the layers below it, only to learn which words are common.
        """
        if not isinstance(getattr(self, "output_layer", None), LinearOutput):
            raise NotImplementedError(f"{type(self).__name__} has no start_at_frequencies")
        self.output_layer.logits.bias.assign(np.log((counts + 0.1) / counts.sum()).astype(np.float32))

    def teacher_force(self, memory: Memory, tokens: tf.Tensor, training: bool = False) -> tuple[tf.Tensor, Tensors]:
        """The logits `[B, S, T, V]` and the attention at each of `tokens` `[B, S, T]`, given those before it."""
        steps, previous = tf.shape(tokens)[2], tf.pad(tokens, [[0, 0], [0, 0], [1, 0]], constant_values=START)
        start = tf.nest.map_structure(
            lambda x: tf.repeat(x[:, None], tf.shape(tokens)[1], 1), self.initial_state(memory)
        )

        def advance(t: tf.Tensor | int, state: State) -> tuple[Any, State]:
            logits, state, attention = self.step(memory, state, previous[:, :, t], training=training)
            return (logits, attention), state

        def body(t: tf.Tensor, state: State, arrays: list[tf.TensorArray]) -> Any:
            outputs, state = advance(t, state)
            return t + 1, state, [a.write(t, x) for a, x in zip(arrays, tf.nest.flatten(outputs), strict=True)]

        first, state = advance(0, start)  # The loop needs to know what a step returns, so the first is outside it.
        arrays = [tf.TensorArray(x.dtype, steps, infer_shape=False).write(0, x) for x in tf.nest.flatten(first)]
        invariants = (tf.TensorShape([]), state_shapes(start, 2), [tf.TensorShape(None)] * len(arrays))
        *_, arrays = tf.while_loop(lambda t, *_: t < steps, body, (1, state, arrays), invariants)
        stacked = [
            tf.ensure_shape(
                tf.transpose(array.stack(), [1, 2, 0, *range(3, x.shape.rank + 1)]), [*tokens.shape, *x.shape[2:]]
            )
            for array, x in zip(arrays, tf.nest.flatten(first), strict=True)
        ]
        return tf.nest.pack_sequence_as(first, stacked)

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: Tensors, training: bool = False) -> tf.Tensor:
        """From `global_features`, `local_features` and the target `tokens` `[B, T]` to logits `[B, T, V]`."""
        memory = self.encode(self._regions(inputs), training=training)
        return self.teacher_force(memory, tf.cast(inputs["tokens"], tf.int32)[:, None], training)[0][:, 0]

    def _trace(self, regions: Tensors) -> None:
        self.teacher_force(self.encode(regions, training=False), tf.constant([[[END]]]))


def state_shapes(initial: State, leading: int) -> Any:
    """Loop invariants for a state: its `leading` axes may change, and so may any that starts empty."""
    return tf.nest.map_structure(
        lambda x: tf.TensorShape([None] * leading + [size or None for size in x.shape[leading:]]), initial
    )


class Scores(NamedTuple):
    logit: tf.Tensor  # [B, S]; D is its sigmoid.
    embeddings: tuple[tf.Tensor, ...] = ()  # [B, S, ...]: what Gumbel training's feature matching compares
    attention: Tensors = {}


class Discriminator(Network):
    """A discriminator writes `score`, and `encode` if it looks at the image."""

    def encode(self, regions: Tensors, training: bool = False) -> Memory:
        return {}

    def adapt(self, batches: Iterable[Tensors]) -> None:
        """Takes whatever statistics it needs from batches of training images, before it is trained."""

    def score(self, memory: Memory, words: tf.Tensor, mask: tf.Tensor, training: bool = False) -> Scores:
        """Scores ids `[B, S, T]` or soft one-hots `[B, S, T, V]`. `mask` `[B, S, T]` is 1 up to and including END."""
        raise NotImplementedError

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: Tensors, training: bool = False) -> tf.Tensor:
        """From the features and `tokens` `[B, T]` to the logits `[B]`."""
        tokens = tf.cast(inputs["tokens"], tf.int32)[:, None]
        memory = self.encode(self._regions(inputs), training=training)
        return self.score(memory, tokens, tf.cast(tf.not_equal(tokens, NULL), tf.float32), training).logit[:, 0]

    def _trace(self, regions: Tensors) -> None:
        self.score(self.encode(regions, training=False), tf.constant([[[END]]]), tf.ones([1, 1, 1]), training=False)


@dataclass(frozen=True)
class Dimensions:
    """What the data decides about a model."""

    words: int
    widths: dict[str, int]  # The width of each branch's features.
    unknown: bool = False
