"""Regions in, captions and attention out: the graph that validation, scoring and the SavedModel run."""

import tensorflow as tf

from hierattn.config.schema import Decoding
from hierattn.decoding import sampling
from hierattn.decoding.beam import beam_search
from hierattn.decoding.choices import Sampling
from hierattn.decoding.decode import decode
from hierattn.models.base import Tensors
from hierattn.models.flat import FlatCaptioner
from hierattn.models.ops import sizes
from hierattn.models.rows import Grid


def describe(
    model: FlatCaptioner,
    regions: Tensors,
    settings: Decoding,
    sample: Sampling | None = None,
    seed: tf.Tensor | None = None,
    count: int = 1,
    scored: bool = False,
) -> Tensors:
    """`tokens` `[B * count, steps]`, and the model's attention `[B * count, steps, ...]`."""
    images = sizes(regions[model.branches[0]])[0]
    memory = model.encode(regions)
    choose: sampling.Chooser = sampling.greedy
    if sample is not None:
        choose = sampling.sampler(seed, sample.temperature, sample.top_k, sample.top_p)
    elif (beam := max(settings.beam, count)) > 1:
        memory = model.specialize(memory, 14 * beam)
        best = beam_search(model, memory, images, beam, settings.max_steps, settings.length_penalty, count)
        choose = sampling.replay(best)
    decoded = decode(model, memory, Grid(images, count), choose, settings.max_steps, scored=scored)
    return {"tokens": decoded.tokens, **decoded.attention}
