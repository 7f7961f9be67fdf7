"""Teaches the LSTM of `siglip_distilled` to stand in for SigLIP's text tower.

The tower is slow, so it reads only some of the training captions, once. The LSTM imitates its vectors for those,
and learns from all the captions to pick each one's image by SigLIP's image vectors.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from hierattn.config.models import DistilledSiglipSettings
from hierattn.data.records.batches import Batch, regions_of
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.models.base import Tensors
from hierattn.models.discriminators.siglip import HEAD
from hierattn.models.ops import fold, sizes
from hierattn.models.rows import Grid
from hierattn.rewards.contrast import log_share
from hierattn.training.objectives.base import Objective, Setup, real_captions

#: In each step, a caption's image is picked out of this many training images.
RIVALS = 1024
#: The weight of one minus the cosine to the tower's vector, beside the cross-entropy of picking the image.
IMITATION_WEIGHT = 100.0


def first_captions(references: Sequence[Sequence[str]], vocabulary: Vocabulary, count: int) -> np.ndarray:
    """The ids `[at most count, limit]` of each image's first caption, then of each one's second, and so on."""
    by_turn = sorted((turn, image) for image, texts in enumerate(references) for turn in range(len(texts)))
    rows: list[list[int]] = []
    for turn, image in by_turn:
        if len(rows) < count and (ids := vocabulary.encode(references[image][turn])):
            rows.append(ids + [0] * (vocabulary.limit - len(ids)))
    return np.array(rows, np.int32)


class Distillation(Objective):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert setup.vocabulary is not None and setup.siglip is not None
        self.model = setup.discriminator.model
        assert isinstance(setup.config.discriminator, DistilledSiglipSettings)
        captions = first_captions(setup.references, setup.vocabulary, setup.config.discriminator.teacher_captions)
        self.captions = real_captions(setup, tf.constant(captions)[:, None])[:, 0]
        texts = [setup.vocabulary.decode(row) for row in self.captions.numpy()]
        self.targets = tf.constant(setup.siglip.matcher.cached_text_vectors(texts))
        self.images = tf.constant(setup.siglip.images)
        self.scale = setup.siglip.matcher.scale_and_bias[0]

    def trained_weights(self) -> dict[str, tf.Variable]:
        return {name: x for name, x in super().trained_weights().items() if not name.startswith(HEAD)}

    def loss(self, batch: Batch, seed: tf.Tensor) -> Tensors:
        setup, (images, sequences) = self._setup, sizes(batch["weight"])
        taught = tf.random.stateless_uniform([images, sequences], fold(seed, 0), 0, len(self.captions), tf.int32)
        rivals = tf.random.stateless_uniform([RIVALS], fold(seed, 1), 0, len(self.images), tf.int32)
        rows = Grid(images, 2 * sequences)
        words = rows.flatten(tf.concat([real_captions(setup, batch["captions"]), tf.gather(self.captions, taught)], 1))
        scores = setup.discriminator.score(setup.discriminator.encode(regions_of(batch)), words, rows, training=True)
        own, imitating = tf.split(rows.group(scores.embeddings[1]), 2, 1)
        cosine = tf.reduce_sum(imitating * tf.gather(self.targets, taught), 2)

        rows = Grid(images, sequences)
        own, image = self.scale * rows.flatten(own), tf.gather(batch["image"], rows.image)
        picked = log_share(
            tf.reduce_sum(own * tf.gather(self.images, image), 1),
            tf.matmul(own, tf.gather(self.images, rivals), transpose_b=True),
            tf.equal(image[:, None], rivals),
        )
        retrieval = -tf.reduce_sum(rows.group(picked) * batch["weight"])
        imitation = tf.reduce_sum((1 - cosine) * batch["sample_weight"])
        return {"loss": retrieval + IMITATION_WEIGHT * imitation, "retrieval": retrieval, "imitation": imitation}
