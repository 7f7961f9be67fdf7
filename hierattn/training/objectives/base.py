"""The one interface of objectives, and what they share."""

import contextlib
import contextvars
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import keras
import numpy as np
import tensorflow as tf

from hierattn.config.phases import Phase, RewardedPhase
from hierattn.config.schema import Config
from hierattn.data.records.batches import Batch, regions_of
from hierattn.data.text.tokens import NULL, UNKNOWN
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.decoding.decode import Decoded, decode, pad_steps
from hierattn.decoding.sampling import sampler
from hierattn.models.base import Memory, Tensors
from hierattn.models.flat import FlatCaptioner, FlatDiscriminator
from hierattn.models.ops import cross_entropy, sizes
from hierattn.models.rows import Grid
from hierattn.models.weights import variables
from hierattn.rewards.build import WeightedSum, build_reward
from hierattn.runs.siglip import SiglipData

Settings = TypeVar("Settings", bound=Phase)
#: Each replica runs in a thread of its own, and has its own tape.
_TAPE: contextvars.ContextVar[tf.GradientTape | None] = contextvars.ContextVar("tape", default=None)
#: A scalar whose gradient collects the squares of the logits' gradients.
_NORM_TRACKER: contextvars.ContextVar[tf.Tensor | None] = contextvars.ContextVar("tracker", default=None)


@dataclass(frozen=True)
class Setup:
    """What a phase trains with."""

    config: Config
    phase: Phase
    captioner: FlatCaptioner
    adversary: FlatDiscriminator | None = None
    vocabulary: Vocabulary | None = None
    references: Sequence[Sequence[str]] = ()
    image_vectors: np.ndarray | None = None  # The retrieval reward compares captions with these.
    siglip: SiglipData | None = None
    image_paths: Sequence[Path] = ()
    starting_captioner: FlatCaptioner | None = None  # A copy that is never trained, for the KL penalty.

    @property
    def limit(self) -> int:
        """Tokens in a caption, END included."""
        return self.config.text.max_words + 1 if self.vocabulary is None else self.vocabulary.limit

    def phase_as(self, kind: type[Settings]) -> Settings:
        """An objective's own settings. Where it serves in another objective's phase, it has the defaults."""
        return self.phase if isinstance(self.phase, kind) else kind()

    @property
    def discriminator(self) -> FlatDiscriminator:
        assert self.adversary is not None, "the configuration checks let this through"
        return self.adversary

    @functools.cached_property
    def reward(self) -> WeightedSum:
        assert isinstance(self.phase, RewardedPhase)
        rivals = self.siglip.images if self.siglip else None
        return build_reward(
            self.phase, self.adversary, self.vocabulary, self.references, self.image_vectors, rivals, self.image_paths
        )


class Objective:
    """An objective writes `loss`. The loop supplies batches, Adam, validation and checkpoints."""

    #: True if it calls `rewards`. The phase's `reward` and its shorthands then apply.
    uses_reward = False

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        #: The Keras model that the loss trains.
        self.model: keras.Model = setup.captioner.model
        if self.uses_reward:
            self._reward = setup.reward

    def loss(self, batch: Batch, seed: tf.Tensor) -> Tensors:
        """Scalars to log, of which "loss" is minimised. `seed` is this step's, for `tf.random.stateless_*`.

        The batch has `captions` `[B, S, T]`, and `weight` `[B, S]`, which sums to 1 and is 0 for an empty slot.
        Samples need no reference of their own, so their `sample_weight` is the same in every slot.
        """
        raise NotImplementedError

    def trained_weights(self) -> dict[str, tf.Variable]:
        """The model's weights that the loss trains, by name."""
        return variables(self.model, trainable=True)

    def log_probabilities(self, batch: Batch, tokens: tf.Tensor, seed: tf.Tensor | None = None) -> tf.Tensor:
        """`[B, S, T]`: of each of `tokens` given those before it, and 0 on padding. A seed turns dropout on.

        The batch's own `captions` get the probabilities of maximum likelihood. Any other tokens get those with which
        `sample` draws them, as REINFORCE needs: no banned word competes, and an END that the limit forced is certain.
        """
        captioner, are_samples = self._setup.captioner, tokens is not batch["captions"]
        logits, index, _ = captioner.teacher_force(captioner.encode(regions_of(batch), seed is not None), tokens, seed)
        targets = tf.gather(tf.reshape(tokens, [-1]), index)
        if are_samples:
            # A part of a real caption may hold a banned word, such as UNKNOWN, which then keeps its probability.
            is_allowed = tf.cast(tf.equal(tf.gather(captioner.banned, targets), 0), tf.float32)
            logits += is_allowed[:, None] * captioner.banned
        errors = cross_entropy(targets, logits)
        if are_samples:
            errors *= tf.cast(index % tf.shape(tokens)[2] + 1 < self._setup.limit, tf.float32)
        return tf.reshape(tf.scatter_nd(index[:, None], -errors, [tf.size(tokens)]), sizes(tokens))

    def sample(self, batch: Batch, seed: tf.Tensor) -> tf.Tensor:
        """`[B, S, T]`: a sampled caption for each of the batch's slots."""
        captioner, rows = self._setup.captioner, Grid(*sizes(batch["weight"]))
        with no_gradient():
            memory = captioner.specialize(captioner.encode(regions_of(batch)), 12 * rows.sequences)
            return rows.group(pad_steps(draw_captions(self._setup, memory, rows, seed).tokens, self._setup.limit))

    def rewards(self, batch: Batch, tokens: tf.Tensor) -> tf.Tensor:
        """`[B, S]`: the phase's reward for `tokens` `[B, S, T]`."""
        if not self.uses_reward:
            raise TypeError(f"{type(self).__name__} must set uses_reward = True to call rewards")
        return self._rewards_with_terms(batch, tokens)["reward"]

    def _rewards_with_terms(self, batch: Batch, tokens: tf.Tensor) -> Tensors:
        rows = Grid(*sizes(tokens)[:2])
        with no_gradient():
            memory = self._reward.encode(regions_of(batch), batch["image"])
            found = self._reward.with_terms(memory, rows.flatten(tokens), rows)
            return {name: rows.group(scores) for name, scores in found.items()}


def gradients(objective: Objective, batch: Batch, seed: tf.Tensor) -> tuple[Tensors, Tensors]:
    """Returns each trainable weight's gradient by its name, and the metrics. The layers' regularisers join the loss."""
    weights, tracker = objective.trained_weights(), tf.zeros([])
    with tf.GradientTape() as tape:
        tape.watch(tracker)
        tokens = _TAPE.set(tape), _NORM_TRACKER.set(tracker)
        try:
            metrics = objective.loss(batch, seed)
        finally:
            _TAPE.reset(tokens[0])
            _NORM_TRACKER.reset(tokens[1])
        if penalties := objective.model.losses:
            metrics["loss"] += tf.add_n(penalties) / tf.distribute.get_strategy().num_replicas_in_sync
    found, squares = tape.gradient(metrics["loss"], (weights, tracker))
    if squares is not None:  # Squares add up over replicas.
        metrics["logit_gradient_squares"] = squares
    dense = {name: tf.zeros_like(weights[name]) if g is None else tf.convert_to_tensor(g) for name, g in found.items()}
    return dense, metrics


def with_gradient_norm(logits: tf.Tensor) -> tf.Tensor:
    """The same logits, whose gradient then counts towards the logged `logit_gradient_norm`."""

    @tf.custom_gradient
    def identity(x: tf.Tensor, tracker: tf.Tensor):  # type: ignore[no-untyped-def]
        return tf.identity(x), lambda upstream: (upstream, 2 * tf.nn.l2_loss(upstream))

    tracker = _NORM_TRACKER.get()
    return logits if tracker is None else identity(logits, tracker)


def no_gradient() -> contextlib.AbstractContextManager[None]:
    """Sampling and rewards are constants of the loss, and recording their loops would cost time and memory."""
    tape = _TAPE.get()
    return contextlib.nullcontext() if tape is None else tape.stop_recording()


def draw_captions(setup: Setup, memory: Memory, rows: Grid, seed: tf.Tensor, keep_states: bool = False) -> Decoded:
    return decode(setup.captioner, memory, rows, sampler(seed, limit=setup.limit), setup.limit, keep_states)


def real_captions(setup: Setup, captions: tf.Tensor) -> tf.Tensor:
    """The batch's captions without UNKNOWN, which is never generated and would give real captions away."""
    if not setup.config.text.unknown:
        return captions
    captions = tf.where(tf.equal(captions, UNKNOWN), NULL, captions)
    return tf.gather(captions, tf.argsort(tf.cast(tf.equal(captions, NULL), tf.int32), stable=True), batch_dims=2)


def reinforce(setup: Setup, memory: Memory, tokens: tf.Tensor, values: tf.Tensor, rows: Grid) -> tf.Tensor:
    """`-sum_t values_t log p(y_t)` under the distribution that was sampled from. Both are `[rows, T]`."""
    logits, index, _ = setup.captioner.teacher_force(memory, rows.group(tokens))
    targets, values = (tf.gather(tf.reshape(x, [-1]), index) for x in (tokens, values))
    errors = cross_entropy(targets, with_gradient_norm(logits) + setup.captioner.banned)
    chosen = tf.cast(index % setup.limit + 1 < setup.limit, tf.float32)  # An END forced by the limit had probability 1.
    return tf.reduce_sum(errors * chosen * tf.stop_gradient(values))


def mean_of_others(values: tf.Tensor) -> tf.Tensor:
    """The mean of the other values along the last axis.

    A baseline that leaves out its own sample keeps the gradient unbiased.
    """
    others = tf.cast(tf.maximum(tf.shape(values)[-1] - 1, 1), tf.float32)
    return (tf.reduce_sum(values, -1, keepdims=True) - values) / others


def weighted_means(metrics: Tensors, weight: tf.Tensor) -> Tensors:
    return {name: tf.reduce_sum(tf.cast(values, tf.float32) * weight) for name, values in metrics.items()}
