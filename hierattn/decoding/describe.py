"""Regions in, captions and attention out: the one entry that validation, captioning and export share."""

from dataclasses import dataclass
from typing import Annotated

import tensorflow as tf

from hierattn.config.schema import Count, Decoding
from hierattn.decoding import sampling
from hierattn.decoding.beam import beam_search
from hierattn.decoding.decode import decode
from hierattn.models.base import Tensors
from hierattn.models.forms import CaptionerForm
from hierattn.models.ops import sizes
from hierattn.models.rows import Grid


@dataclass(frozen=True)
class Sampling:
    temperature: Annotated[float, 1e-3, 1e3] = 1.0
    top_k: Count | None = None
    top_p: Annotated[float, 1e-6, 1] | None = None


def describe(
    model: CaptionerForm,
    regions: Tensors,
    settings: Decoding,
    sample: Sampling | None = None,
    seed: tf.Tensor | None = None,
) -> Tensors:
    """`tokens` `[B, steps]`, and the model's attention `[B, steps, ...]`."""
    images = sizes(regions[model.branches[0]])[0]
    memory = model.encode(regions)
    choose: sampling.Chooser = sampling.greedy
    if sample is not None:
        choose = sampling.sampler(seed, sample.temperature, sample.top_k, sample.top_p)
    elif settings.beam > 1:
        memory = model.specialize(memory, 14 * settings.beam)
        choose = sampling.replay(
            beam_search(model, memory, images, settings.beam, settings.max_steps, settings.length_penalty)
        )
    decoded = decode(model, memory, Grid(images, 1), choose, settings.max_steps)
    return {"tokens": decoded.tokens, **decoded.attention}
