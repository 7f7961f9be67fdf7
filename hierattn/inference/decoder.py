"""A run's captioner, compiled for one way of decoding."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from hierattn.config.schema import Decoding
from hierattn.config.validation import build
from hierattn.decoding.describe import Sampling, describe
from hierattn.errors import UserError
from hierattn.models.base import CaptionModel
from hierattn.models.flat import FlatCaptioner, FusedCaptioner
from hierattn.models.selection import flat_captioner
from hierattn.records.batches import Batch, regions_of
from hierattn.runs.arrays import Arrays
from hierattn.runs.run import Run
from hierattn.text.vocabulary import Vocabulary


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
        settings = dataclasses.replace(settings, beam=build(Decoding, {"beam": beam}).beam)
    return settings, build(Sampling, given) if sample else None


class Decoder:
    """Decodes batches of features into captions. It is compiled once, for any batch size and number of regions."""

    def __init__(
        self,
        run: Run,
        model: CaptionModel,
        settings: Decoding,
        sample: Sampling | None = None,
        count: int = 1,
        prefix: Sequence[int] = (),
        flat: FlatCaptioner | None = None,
    ) -> None:
        self.branches = model.branches
        driven = flat or flat_captioner(model, run.config.runtime.fused, eager=True)
        is_eager = isinstance(driven, FusedCaptioner) and driven.runs_eagerly

        def decode(regions: Batch, seed: tf.Tensor) -> Batch:
            return describe(driven, regions, settings, sample, seed, count, prefix, scored=True)

        regions = {branch: tf.TensorSpec([None, None, run.widths[branch]]) for branch in self.branches}
        signature = [regions, tf.TensorSpec([2], tf.int64)]
        self.compiled = decode if is_eager else tf.function(decode, input_signature=signature, autograph=False)

    def __call__(self, batch: Batch, seed: tuple[int, int] = (0, 0)) -> Iterator[Arrays]:
        """For each caption: its `tokens`, END included, and the attention and `log_probability` of each."""
        regions = regions_of({branch: batch[branch] for branch in self.branches})
        outputs = {name: x.numpy() for name, x in self.compiled(regions, tf.constant(seed, tf.int64)).items()}
        for row, length in enumerate(np.count_nonzero(outputs["tokens"], 1)):
            yield {name: values[row, :length] for name, values in outputs.items()}


def by_word(vocabulary: Vocabulary, output: Arrays) -> tuple[list[str], Arrays]:
    """A caption's words, and the attention of each: the mean over its tokens."""
    words, groups = zip(*vocabulary.group(output["tokens"].tolist()), strict=True)
    attention = {name: x for name, x in output.items() if name.endswith(("_attention", "sentinel"))}
    return list(words), {name: np.array([x[places].mean(0) for places in groups]) for name, x in attention.items()}
