"""A run's trained discriminator, on any picture and any caption."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from hierattn.app.captioning.captioner import check_encoders_available
from hierattn.config.models import SIGLIP_BRANCH
from hierattn.data.encoders.extractor import Extractor
from hierattn.data.encoders.matcher import VECTOR, Matcher
from hierattn.data.images.pixels import Picture
from hierattn.data.text.cleaning import clean_caption
from hierattn.data.text.tokens import END, UNKNOWN
from hierattn.models.flat import FlatDiscriminator
from hierattn.models.rows import Grid
from hierattn.runs.restoring import new_discriminator, restore
from hierattn.runs.run import Run
from hierattn.runs.siglip import SiglipData
from hierattn.system.errors import UserError


class TrainedDiscriminator:
    """Make one with `hierattn.load_discriminator`. `model` is the Keras model."""

    def __init__(self, run: Run, phase: str | None) -> None:
        if not run.has_weights("discriminator"):
            raise UserError(f"{run.folder} has trained no discriminator")
        check_encoders_available(run)
        self._run, branches = run, run.config.discriminator.branches
        matcher = Matcher(run.config.data.precision) if SIGLIP_BRANCH in branches else None
        self.model = new_discriminator(run, SiglipData(matcher, np.zeros(0)) if matcher else None)
        restore(self.model, run.weights("discriminator", phase), run.folder)
        self._extractor = matcher.picture_extractor if matcher else Extractor.for_data(run.config.data, branches)

    def _ids(self, caption: str) -> list[int]:
        """Words outside the vocabulary are dropped, as they were from the real captions in training."""
        vocabulary = self._run.vocabulary
        if (ids := vocabulary.encode(clean_caption(caption, "score"))) is None:
            limit = self._run.config.text.max_words
            raise UserError(f"{caption!r:.60} has no word that this run knows, or has over {limit} words")
        return [x for x in ids if x != UNKNOWN or not self._run.config.text.unknown] or [END]

    def score(self, image: Picture, captions: str | Sequence[str]) -> float | list[float]:
        """D, the chance that a caption is a real one of this picture. A list of captions gives a list."""
        rows = [self._ids(text) for text in ([captions] if isinstance(captions, str) else captions)]
        if not rows:
            return []
        if isinstance(found := next(self._extractor.stream([image], 1)), UserError):
            raise found
        # The features are rounded to float16, like the records that it was trained on.
        regions = {}
        for branch in self.model.branches:
            features = found.regions[VECTOR if branch == SIGLIP_BRANCH else f"{branch}_features"]
            regions[branch] = tf.cast(features[None].astype(np.float16), tf.float32)
        tokens = tf.ragged.constant(rows, tf.int32).to_tensor(shape=[len(rows), self._run.vocabulary.limit])
        flat = FlatDiscriminator(self.model)
        chances = tf.sigmoid(flat.score(flat.encode(regions), tokens, Grid(1, len(rows))).logit).numpy().tolist()
        return chances[0] if isinstance(captions, str) else chances


def load_discriminator(
    run: str | os.PathLike[str], phase: str | None = None, *, trust_code: bool = False
) -> TrainedDiscriminator:
    """The discriminator as that phase left it, or else as the last one did."""
    return TrainedDiscriminator(Run.open(Path(run), trust_code), phase)
