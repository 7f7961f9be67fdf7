"""Discriminability (Luo et al., 2018): how surely a frozen text encoder picks a caption's image out of all the others.

The text encoder is a ridge regression from the words that a caption holds to its image's vector. It has a closed
form, so a resumed run fits the same one again.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from hierattn.data.text.tokens import NULL
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.models.base import Tensors
from hierattn.models.ops import is_first_of_its_kind
from hierattn.models.rows import Rows
from hierattn.rewards.base import Reward

DIMENSIONS, RIDGE, TEMPERATURE = 256, 10.0, 0.05
#: Only the commonest words count, which bounds the regression's `[words, words]` matrix.
MAX_WORDS = 4096


def whitened(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors on the leading principal axes. The weak axes are raised only so far, as they are mostly noise."""
    centred = vectors - vectors.mean(0)
    variances, axes = np.linalg.eigh(centred.T.astype(np.float64) @ centred)
    variances, axes = variances[-DIMENSIONS:], axes[:, -DIMENSIONS:]
    found = centred @ (axes / np.sqrt(variances + variances.mean() + 1e-12))
    return found / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-12)


def word_vectors(
    captions: Sequence[Sequence[int]], targets: np.ndarray, owners: Sequence[int], words: int
) -> np.ndarray:
    """`W` `[words, D]` that minimises `|X W - targets[owners]|^2 + RIDGE |W|^2`, where X marks each caption's words."""
    bags = [np.unique(caption) for caption in captions]
    counts = np.bincount(np.concatenate(bags), minlength=words)
    kept = np.argsort(-counts, kind="stable")[: min(MAX_WORDS, np.count_nonzero(counts))]
    places = np.full(words, -1)
    places[kept] = np.arange(len(kept))
    gram, sums = RIDGE * np.eye(len(kept)), np.zeros([len(kept), targets.shape[1]])
    for bag, owner in zip(bags, owners, strict=True):
        held = places[bag][places[bag] >= 0]
        gram[held[:, None], held] += 1
        sums[held] += targets[owner]
    vectors = np.zeros([words, targets.shape[1]])
    vectors[kept] = np.linalg.solve(gram, sums)
    return vectors


class RetrievalReward(Reward):
    """`log p(image | caption)`: a softmax of cosines over the training images, whose `vectors` are `[images, D]`."""

    def __init__(self, vocabulary: Vocabulary, references: Sequence[Sequence[str]], vectors: np.ndarray) -> None:
        super().__init__(vocabulary, references)
        pairs = [(ids, n) for n, texts in enumerate(references) for ids in map(vocabulary.encode, texts) if ids]
        captions, owners = zip(*pairs, strict=True)
        images = whitened(vectors)
        self.images = tf.constant(images, tf.float32)
        self.words = tf.constant(word_vectors(captions, images, owners, len(vocabulary)), tf.float32)

    def encode(self, regions: Tensors, images: tf.Tensor) -> tf.Tensor:
        return images

    def _score_rows(self, memory: tf.Tensor, tokens: tf.Tensor, rows: Rows) -> tf.Tensor:
        # A word counts once, or a caption would gain by saying it again.
        captions = tf.reduce_sum(tf.gather(self.words, tf.where(is_first_of_its_kind(tokens), tokens, NULL)), 1)
        cosines = tf.matmul(tf.math.l2_normalize(captions, 1), self.images, transpose_b=True)
        return -tf.nn.sparse_softmax_cross_entropy_with_logits(tf.gather(memory, rows.image), cosines / TEMPERATURE)
