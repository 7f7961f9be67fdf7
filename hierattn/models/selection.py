"""Chooses between a Keras model and its fused implementation.

The fused one is used only if it gives the Keras model's results on a small random input, the probe. So whoever
edits the equations, replaces a layer or patches a method gets the Keras model, which runs their code.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from hierattn.data.text.tokens import END, NULL, START
from hierattn.models.base import CaptionModel, Discriminator, Network, Tensors
from hierattn.models.flat import FlatCaptioner, FlatDiscriminator
from hierattn.models.ops import take
from hierattn.models.rows import Grid
from hierattn.models.weights import variables
from hierattn.system.console import say
from hierattn.system.runtime import exact_products

#: How far a result may be from the Keras model's, as a share of its norm. Gradients get more room, since rounding
#: can tip a relu from closed to open.
OUTPUT_TOLERANCE, GRADIENT_TOLERANCE = 2e-3, 5e-2
PROBE_IMAGES, PROBE_REGIONS, PROBE_STEPS = 2, 49, 4


class Results(NamedTuple):
    outputs: Any
    gradients: Sequence[tf.Tensor] = ()


def flat_captioner(model: CaptionModel, fused: bool = True, training: bool = False) -> FlatCaptioner:
    """`training` says that the caller takes gradients."""
    probe = _train_captioner if training else _decode
    return _choose(model, FlatCaptioner, _fused_class(model) if fused else None, probe)


def flat_discriminator(model: Discriminator, fused: bool = True) -> FlatDiscriminator:
    return _choose(model, FlatDiscriminator, _fused_class(model) if fused else None, _train_discriminator)


def _fused_class(model: Network) -> Any:
    """A subclass does not inherit it, since its changes may show only on larger inputs than the probe."""
    return vars(type(model)).get("fused_class")


def _choose(model: Network, plain_class: type, fused_class: Any, probe: Callable[[Any], Results]) -> Any:
    model.build()
    if fused_class is None:
        return plain_class(model)
    # A changed model can fail in any way here. If the fault is in the Keras model, it is raised again in use.
    with contextlib.suppress(Exception), exact_products():
        fused = fused_class(model)
        if _agree(probe(plain_class(model)), probe(fused)):
            return fused
    say(f"{type(model).__name__} has been changed, so it runs without its faster, fused implementation.")
    return plain_class(model)


def _agree(plain: Results, fused: Results) -> bool:
    tf.nest.assert_same_structure(plain, fused, check_types=False)

    def is_close(ours: tf.Tensor, theirs: tf.Tensor, share: float, slack: float) -> bool:
        return bool(ours.shape == theirs.shape and tf.norm(ours - theirs) <= share * tf.norm(ours) + slack)

    outputs = zip(tf.nest.flatten(plain.outputs), tf.nest.flatten(fused.outputs), strict=True)
    gradients = zip(plain.gradients, fused.gradients, strict=True)
    # A gradient that should be zero holds only rounding errors.
    noise = 1e-5 * float(tf.linalg.global_norm([tf.zeros([]), *plain.gradients]))
    return all(is_close(a, b, OUTPUT_TOLERANCE, 1e-6) for a, b in outputs) and all(
        is_close(a, b, GRADIENT_TOLERANCE, noise) for a, b in gradients
    )


def _probe_input(model: Network) -> tuple[Tensors, tf.Tensor]:
    """Regions, and a caption `[B, 1, T]` for each image. The second image and its caption have padding."""
    random, regions = np.random.default_rng(0), {}
    for branch in model.branches:
        features = random.standard_normal((PROBE_IMAGES, PROBE_REGIONS, model.widths[branch]), np.float32)
        features[1:, PROBE_REGIONS // 2 :] = 0
        regions[branch] = tf.constant(features)
    captions = random.integers(END + 1, model.words, (PROBE_IMAGES, 1, PROBE_STEPS), np.int32)
    captions[..., -1] = END
    captions[1, 0, -2:] = END, NULL
    return regions, tf.constant(captions)


def _decode(flat: FlatCaptioner) -> Results:
    regions, captions = _probe_input(flat.model)
    memory, rows = flat.encode(regions), Grid(PROBE_IMAGES, 1)
    state, words, outputs = flat.initial_state(memory, rows), tf.fill([PROBE_IMAGES], START), []
    for step in range(PROBE_STEPS):
        logits, state, attention = flat.step(memory, state, words, rows)
        outputs.append((logits, attention))
        words = captions[:, 0, step]
    return Results(outputs)


@contextlib.contextmanager
def _scaling_for_dropout(flat: FlatCaptioner) -> Iterator[None]:
    """The two implementations draw different masks, so for the comparison each dropout only scales its input."""

    def scale(rate: float, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return x * (1 - rate) if training else x

    dropouts = [layer for layer in flat.model._flatten_layers() if isinstance(layer, keras.layers.Dropout)]
    replaced: list[tuple[dict, str, Any]] = [
        (vars(layer), "call", functools.partial(scale, layer.rate)) for layer in dropouts
    ]
    replaced.append((vars(flat), "dropout", lambda x, rate, *_: scale(rate, x, training=True)))
    with contextlib.ExitStack() as restoring:
        for attributes, name, stand_in in replaced:
            if name in attributes:
                restoring.callback(attributes.__setitem__, name, attributes[name])
            else:
                restoring.callback(attributes.pop, name)
            attributes[name] = stand_in
        yield


def _train_captioner(flat: FlatCaptioner) -> Results:
    regions, captions = _probe_input(flat.model)
    with _scaling_for_dropout(flat), tf.GradientTape() as tape:
        forced = flat.teacher_force(flat.encode(regions, training=True), captions, tf.zeros([2], tf.int64), True)
        logits = take(forced.logits, tf.argsort(forced.index))
        targets = tf.gather(tf.reshape(captions, [-1]), tf.sort(forced.index))
        errors = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)
        loss = tf.reduce_sum(errors) + tf.reduce_sum(forced.penalty)
    return Results((logits, forced.penalty), _gradients(tape, loss, flat.model))


def _train_discriminator(flat: FlatDiscriminator) -> Results:
    regions, captions = _probe_input(flat.model)
    with tf.GradientTape() as tape:
        scores = flat.score(flat.encode(regions, training=True), captions[:, 0], Grid(PROBE_IMAGES, 1), training=True)
        loss = tf.reduce_sum(scores.logit)
    return Results((tf.sigmoid(scores.logit), scores.embeddings), _gradients(tape, loss, flat.model))


def _gradients(tape: tf.GradientTape, loss: tf.Tensor, model: Network) -> list[tf.Tensor]:
    weights = list(variables(model, trainable=True).values())
    found = tape.gradient(loss, weights) if weights else []
    return [tf.zeros_like(w) if g is None else tf.convert_to_tensor(g) for w, g in zip(weights, found, strict=True)]
