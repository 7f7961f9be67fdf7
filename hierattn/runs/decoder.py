"""A run's captioner, compiled for one way of decoding."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import tensorflow as tf

from hierattn.config.schema import Decoding
from hierattn.data.records.batches import Batch, regions_of
from hierattn.decoding.choices import Sampling
from hierattn.decoding.describe import describe
from hierattn.models.base import CaptionModel
from hierattn.models.flat import FlatCaptioner
from hierattn.models.selection import flat_captioner
from hierattn.runs.arrays import Arrays
from hierattn.runs.source import CaptionerSource


class BatchDecoder(Protocol):
    @property
    def branches(self) -> Sequence[str]:
        """The features that it reads."""

    def __call__(self, batch: Batch, seed: tuple[int, int] = (0, 0)) -> Iterator[Arrays]:
        """For each caption: its `tokens`, END included, and the attention and `log_probability` of each."""


class Decoder:
    """Decodes batches of features into captions. It is compiled once, for any batch size and number of regions."""

    def __init__(
        self,
        source: CaptionerSource,
        model: CaptionModel,
        settings: Decoding,
        sample: Sampling | None = None,
        flat: FlatCaptioner | None = None,
    ) -> None:
        self.branches = model.branches
        driven = flat or flat_captioner(model, source.config.runtime.fused)

        def decode(regions: Batch, seed: tf.Tensor) -> Batch:
            return describe(driven, regions, settings, sample, seed, scored=True)

        regions = {branch: tf.TensorSpec([None, None, source.widths[branch]]) for branch in self.branches}
        signature = [regions, tf.TensorSpec([2], tf.int64)]
        self.compiled = tf.function(decode, input_signature=signature, autograph=False)

    def __call__(self, batch: Batch, seed: tuple[int, int] = (0, 0)) -> Iterator[Arrays]:
        regions = regions_of({branch: batch[branch] for branch in self.branches})
        outputs = {name: x.numpy() for name, x in self.compiled(regions, tf.constant(seed, tf.int64)).items()}
        for row, length in enumerate(np.count_nonzero(outputs["tokens"], 1)):
            yield {name: values[row, :length] for name, values in outputs.items()}
