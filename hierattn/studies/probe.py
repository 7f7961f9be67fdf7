"""What a pre-trained discriminator's score responds to: the image, a caption's quality, or its length."""

import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from hierattn.config.models import SIGLIP_BRANCH
from hierattn.data.records.batches import Batch, CaptionedImages, regions_of
from hierattn.decoding.decode import decode, pad_steps
from hierattn.decoding.sampling import sampler
from hierattn.models.base import Tensors
from hierattn.models.ops import caption_lengths
from hierattn.models.rows import Grid
from hierattn.models.selection import flat_captioner, flat_discriminator
from hierattn.rewards.cider import CiderReward
from hierattn.runs.data import own_records
from hierattn.runs.restoring import load_captioner, new_discriminator, restore
from hierattn.runs.run import Run
from hierattn.runs.siglip import join_siglip_vectors

SAMPLES = 5


def observe(run: Run) -> dict[str, np.ndarray]:
    """On validation, with the discriminator and the captioner as they first came out of training."""
    records, limit = own_records(run), run.vocabulary.limit
    captioner = flat_captioner(load_captioner(run, run.has_weights("captioner")[0]))
    siglip = join_siglip_vectors(records, run.config.data, run.split) if SIGLIP_BRANCH in run.widths else None
    discriminator = flat_discriminator(new_discriminator(run, siglip))
    restore(discriminator.model, run.weights("discriminator", run.has_weights("discriminator")[0]), run.folder)
    images = CaptionedImages(records, "val", run.vocabulary)
    cider = CiderReward(list(records.captions["val"].values()), run.vocabulary, count_end=False)
    size = max(2, min(run.config.evaluation.batch_size, images.images))
    rows, both = Grid(size, SAMPLES), Grid(size, 3)

    def look(batch: Batch, seed: tf.Tensor) -> Tensors:
        regions, real = regions_of(batch), batch["captions"]
        seen = discriminator.encode(regions)
        tokens = pad_steps(
            decode(captioner, captioner.encode(regions), rows, sampler(seed, limit=limit), limit).tokens, limit
        )
        neighbours = both.flatten(tf.concat([real, tf.roll(real, 1, 0), tf.roll(real, -1, 0)], 1))
        own, previous, following = tf.unstack(both.group(discriminator.score(seen, neighbours, both).logit), axis=1)
        return {
            # Each image is paired with the next, so a caption or an image that always scores high cancels out.
            "margin": own + tf.roll(own, -1, 0) - following - tf.roll(previous, -1, 0),
            "score": rows.group(tf.sigmoid(discriminator.score(seen, tokens, rows).logit)),
            "cider": rows.group(cider._score_rows(cider.encode(regions, batch["image"]), tokens, rows)),
            "length": rows.group(caption_lengths(tokens)),
        }

    compiled = tf.function(look, autograph=False)
    batches = images.batches(run.config.branches, size, 1, 0).take(math.ceil(images.images / size))
    found = [compiled(batch, tf.constant([0, number], tf.int64)) for number, batch in enumerate(batches)]
    return {name: np.concatenate([part[name] for part in found]) for name in found[0]}


def statistics(observed: Mapping[str, np.ndarray]) -> dict[str, list[float]]:
    """Spreads and correlations are among one image's samples, since only those differences teach the captioner."""
    score, cider, length = (observed[k] - observed[k].mean(1, keepdims=True) for k in ("score", "cider", "length"))

    def correlation(other: np.ndarray) -> list[float]:
        scale = np.linalg.norm(score) * np.linalg.norm(other)
        return [float(np.vdot(score, other) / scale)] if scale else []

    return {
        "matched": [float(50 + 50 * np.sign(observed["margin"].round(4)).mean())],  # A tie counts half.
        "score": [float(observed["score"].mean()), float(np.sqrt(score.var(1, ddof=1).mean()))],
        "cider_correlation": correlation(cider),
        "length_correlation": correlation(length),
    }
