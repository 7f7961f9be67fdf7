"""A run's captioner, compiled for one way of decoding."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from hierattn.config.convert import build
from hierattn.config.schema import Decoding
from hierattn.data.batches import Batch, regions_of
from hierattn.decoding.describe import Sampling, describe
from hierattn.errors import UserError
from hierattn.models.base import CaptionModel
from hierattn.models.fused.selection import captioner_form
from hierattn.runs.arrays import Arrays
from hierattn.runs.run import Run


def choose_decoder(
    settings: Decoding,
    *,
    beam: int | None = None,
    sample: bool = False,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
) -> tuple[Decoding, Sampling | None]:
    """A user's choices, on top of the run's own settings."""
    given = {k: v for k, v in {"temperature": temperature, "top_k": top_k, "top_p": top_p}.items() if v is not None}
    if given and not sample:
        raise UserError(f"{next(iter(given))} is a setting of sampling, which is off")
    if sample and beam not in (None, 1):
        raise UserError("choose either beam search or sampling")
    if beam is not None:
        settings = build(Decoding, dataclasses.asdict(settings) | {"beam": beam})
    return settings, build(Sampling, given) if sample else None


class Decoder:
    """Compiled once, for any batch size and number of regions."""

    def __init__(self, run: Run, model: CaptionModel, settings: Decoding, sample: Sampling | None = None) -> None:
        self.branches, form = model.branches, captioner_form(model, run.config.runtime.fused)
        regions = {branch: tf.TensorSpec([None, None, run.widths[branch]]) for branch in self.branches}
        self.compiled = tf.function(
            lambda regions, seed: describe(form, regions, settings, sample, seed),
            input_signature=[regions, tf.TensorSpec([2], tf.int64)],
            autograph=False,
        )

    def __call__(self, batch: Batch, seed: tuple[int, int] = (0, 0)) -> Iterator[Arrays]:
        """For each image: its `tokens`, END included, and the attention at each of them."""
        regions = regions_of({branch: batch[branch] for branch in self.branches})
        outputs = {name: x.numpy() for name, x in self.compiled(regions, tf.constant(seed, tf.int64)).items()}
        for row, length in enumerate(np.count_nonzero(outputs["tokens"], 1)):
            yield {name: values[row, :length] for name, values in outputs.items()}
