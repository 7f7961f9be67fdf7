"""The work that is timed."""

import dataclasses
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from hierattn.benchmark.baseline import PlainDiscriminator, PlainGenerator
from hierattn.benchmark.measure import run_without_training
from hierattn.config import schema
from hierattn.config.models import DISCRIMINATORS, MODELS, ModelSettings
from hierattn.config.phases import PHASES
from hierattn.data.records.batches import Batch, regions_of
from hierattn.data.text.tokens import END, NULL, START
from hierattn.layers.masking import NEVER
from hierattn.models.base import Dimensions, Tensors
from hierattn.models.build import build_captioner, build_discriminator
from hierattn.models.rows import Grid, Rows
from hierattn.models.selection import flat_captioner, flat_discriminator
from hierattn.models.weights import arrays, variables
from hierattn.models.yan.fused import FusedHierarchical
from hierattn.runs.decoder import Decoder
from hierattn.training.adam import Adam
from hierattn.training.objectives.base import Setup
from hierattn.training.step import Update

SHORTEST, LONGEST, STEPS, ROLLOUTS = 8, 16, 21, 16
#: Callables, and how many calls of each make one unit of work.
Parts = list[tuple[Callable[[], Any], int]]


@dataclass(frozen=True)
class Scale:
    model: ModelSettings
    dimensions: Dimensions
    discriminator_units: int = 512
    images: int = 32


SCALES = {
    "released": Scale(MODELS.settings("hierarchical"), Dimensions(10_000, {"global": 2048, "local": 4096})),
    "narrow": Scale(
        MODELS.settings("hierarchical", embedding=256, units=256, local_units=256, projection=256),
        Dimensions(2500, {"global": 2048, "local": 256}),
        256,
    ),
    "compact": Scale(MODELS.settings("context_aware"), Dimensions(2500, {"global": 2048}), images=10),
}


class Scripted(FusedHierarchical):
    """Untrained weights never stop, so this ends captions at lengths uniform from 8 to 16.

    Every step draws afresh, with the chance that keeps the lengths uniform, so roll-outs differ in
    length as real ones do.
    """

    def initial_state(self, memory: Any, rows: Rows) -> Any:
        return super().initial_state(memory, rows), tf.zeros([tf.size(rows.image)])

    def step(self, memory: Any, state: Any, words: tf.Tensor, rows: Rows) -> tuple[tf.Tensor, Any, Tensors]:
        logits, inner, attention = super().step(memory, state[0], words, rows)
        length = state[1] + 1
        ends = (length >= SHORTEST) & (tf.random.uniform(tf.shape(length)) * (LONGEST + 1 - length) < 1)
        places = tf.stack([tf.range(tf.size(length)), tf.fill(tf.shape(length), END)], 1)
        return tf.tensor_scatter_nd_update(logits, places, tf.where(ends, 1e4, NEVER)), (inner, length), attention


def random_batch(scale: Scale, per_image: int) -> Batch:
    """Words are uniform over the vocabulary, which is the worst case for sharing repeated ones."""
    random, rows = np.random.default_rng(0), scale.images * per_image
    lengths = random.permutation(np.linspace(SHORTEST - 0.499, LONGEST + 0.499, rows).round())[:, None]
    place, words = np.arange(1, STEPS + 1), random.integers(END + 1, scale.dimensions.words, (rows, STEPS))
    captions = np.where(place < lengths, words, np.where(place == lengths, END, NULL)).astype(np.int32)
    batch = {
        "captions": captions.reshape(scale.images, per_image, STEPS),
        "image": np.arange(scale.images, dtype=np.int32),
    }
    for branch, width in scale.dimensions.widths.items():
        batch[branch] = random.random((scale.images, 49 if branch == "global" else 30, width)).astype(np.float16)
    return {name: tf.constant(values) for name, values in batch.items()}


def _captioner(scale: Scale) -> Any:
    return build_captioner(scale.model, scale.dimensions)


def _discriminator(scale: Scale) -> Any:
    return build_discriminator(
        DISCRIMINATORS.settings("global_local_coherence", units=scale.discriminator_units), scale.dimensions
    )


def ours(case: str, scale: Scale, runtime: schema.Runtime) -> Parts:
    """The same `Update` that training runs, and the same `Decoder` that `caption` and `evaluate` do."""
    batch = random_batch(scale, 5 if case in ("mle_grouped", "mle_compact") else 1)
    config = schema.Config(model=scale.model, runtime=runtime)
    if case.startswith("mle"):
        update = Update(Setup(config, PHASES.settings("mle"), flat_captioner(_captioner(scale))), "mle")
    elif case == "policy_gradient":
        setup = Setup(
            config,
            PHASES.settings("policy_gradient", rollouts=ROLLOUTS),
            Scripted(_captioner(scale)),
            flat_discriminator(_discriminator(scale)),
        )
        update = Update(setup, case)
    else:
        model, run = _captioner(scale), run_without_training(config, scale.dimensions.words, scale.dimensions.widths)
        decoder = Decoder(run, model, config.decoding, flat=Scripted(model))
        return [(lambda: list(decoder(batch)), 1)]
    numbers = itertools.count(1)
    return [(lambda: update(batch, 0, next(numbers), 1e-5), 1)]


def _descent(weights: dict[str, tf.Variable], loss: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    adam = Adam(weights)

    def update(*inputs: Any) -> tf.Tensor:
        with tf.GradientTape() as tape:
            value = loss(*inputs)
        adam.apply({name: tf.convert_to_tensor(g) for name, g in tape.gradient(value, weights).items()}, 1e-5, 1)
        return value

    return tf.function(update, autograph=False)


class _ProjectingPlain(PlainGenerator):
    """The authors' graph has no input projection, so at narrow sizes ours goes in front of it."""

    def project(self, regions: Tensors) -> Tensors:
        if "global/input/w" not in self.named:
            return regions
        return {
            b: tf.reshape(
                tf.nn.relu(tf.reshape(x, [-1, x.shape[2]]) @ self.named[f"{b}/input/w"] + self.named[f"{b}/input/b"]),
                [*x.shape[:2], -1],
            )
            for b, x in regions.items()
        }


def baseline(case: str, scale: Scale) -> Parts:
    if case == "mle_compact":
        return _compact_baseline(scale)
    batch = random_batch(scale, 1)
    regions, captions = regions_of(batch), batch["captions"][:, 0]
    model = _ProjectingPlain(arrays(_captioner(scale)))
    if case == "greedy":
        greedy = tf.function(lambda regions: model.generate(model.project(regions), 30), autograph=False)
        return [(lambda: greedy(regions), 1)]
    if case == "mle":
        update = _descent(
            model.named, lambda regions, captions: model.training_loss(model.project(regions), captions, 0.5)
        )
        return [(lambda: update(regions, captions), 1)]
    discriminator = PlainDiscriminator(arrays(_discriminator(scale)))
    one_pass = tf.function(
        lambda regions, given, kept: discriminator.score(
            regions, model.generate(model.project(regions), STEPS, given, kept)
        ),
        autograph=False,
    )
    update = _descent(
        model.named,
        lambda regions, captions, values: model.training_loss(model.project(regions), captions, values=values),
    )
    return [
        (lambda: one_pass(regions, captions, tf.constant(10)), 1 + (STEPS - 1) * ROLLOUTS),
        (lambda: update(regions, captions, tf.ones(captions.shape)), 1),
    ]


def _compact_baseline(scale: Scale) -> Parts:
    """Dognin et al. released no graph. This is our model unrolled over 21 steps, one caption for each image."""
    model = flat_captioner(_captioner(scale))
    batch = random_batch(dataclasses.replace(scale, images=5 * scale.images), 1)

    def loss(regions: Tensors, captions: tf.Tensor) -> tf.Tensor:
        memory, rows = model.encode(regions), Grid(captions.shape[0], 1)
        state, words, total = model.initial_state(memory, rows), tf.fill(captions.shape[:1], START), 0.0
        for target in tf.unstack(captions, axis=1):
            logits, state, _ = model.step(memory, state, words, rows)
            total += tf.nn.sparse_softmax_cross_entropy_with_logits(target, logits) * tf.cast(
                target != NULL, tf.float32
            )
            words = target
        return tf.reduce_mean(total)

    update = _descent(variables(model.model), loss)
    return [(lambda: update(regions_of(batch), batch["captions"][:, 0]), 1)]
