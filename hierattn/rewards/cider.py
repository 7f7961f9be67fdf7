"""CIDEr-D as a reward, inside the graph, with document frequencies from the training split."""

import zlib
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from hierattn.data.text.tokens import END, NULL, UNKNOWN
from hierattn.data.text.vocabulary import RESERVED, Vocabulary, split_words
from hierattn.metrics.retrieval import ORDERS, SIGMA
from hierattn.models.base import Tensors
from hierattn.models.ops import caption_lengths
from hierattn.models.rows import Rows
from hierattn.rewards.base import Reward

#: An n-gram's key is a polynomial in this odd number modulo 2**64.
RADIX = 0x2545F4914F6CDD1D
#: References are cut here, which bounds the `[T, T]` comparisons.
MAX_REFERENCE_WORDS = 256


def ngram_keys(tokens: tf.Tensor) -> tf.Tensor:
    """`[..., T]` to `[..., 4, T]`: the n-gram that starts at each place, or 0 if it runs into padding."""
    padded = tf.cast(tf.pad(tokens, [[0, 0]] * (tokens.shape.rank - 1) + [[0, ORDERS]]), tf.uint64)
    key, keys = tf.zeros_like(tokens, tf.uint64), []
    for n in range(ORDERS):
        word = padded[..., n : n - ORDERS]
        key = key * tf.constant(RADIX, tf.uint64) + word
        keys.append(tf.where(tf.not_equal(tf.cast(word, tf.int64), NULL), tf.bitcast(key, tf.int64), 0))
    return tf.stack(keys, -2)


def _occurrences(keys: tf.Tensor, among: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(tf.equal(keys[..., None], among[..., None, :]), tf.float32), -1)


class CiderReward(Reward):
    def __init__(self, references: Sequence[Sequence[str]], vocabulary: Vocabulary, count_end: bool = True) -> None:
        """Without END as a word, nothing punishes a caption that stops mid-phrase."""
        super().__init__(vocabulary, references)
        self.count_end = count_end
        self.ids = ids = dict(vocabulary.ids)  # Rare words get ids that no caption can hold, so they break n-grams.

        def encode(caption: str) -> list[int]:
            words = [ids.setdefault(word, len(ids)) for word in split_words(caption, vocabulary.text.cleaning)]
            return [*words[:MAX_REFERENCE_WORDS], END] if count_end else words[:MAX_REFERENCE_WORDS]

        encoded = [list(map(encode, captions)) for captions in references]
        flat = [caption for captions in encoded for caption in captions]
        self.tokens = tf.RaggedTensor.from_nested_row_lengths(
            tf.constant(np.fromiter((word for caption in flat for word in caption), np.int32)),
            [list(map(len, encoded)), list(map(len, flat))],
        )
        found = []
        for start in range(0, len(encoded), 1024):
            keys = ngram_keys(self.tokens[start : start + 1024].to_tensor()).numpy()
            keys = np.sort(keys.reshape(len(keys), -1), 1)
            found.append(keys[(np.diff(keys, axis=1, prepend=0) != 0) & (keys != 0)])
        keys, documents = np.unique(np.concatenate(found), return_counts=True)
        self.unseen = float(np.log(len(encoded)))
        self.keys, self.weights = tf.constant(keys), tf.constant(self.unseen - np.log(documents))

    def _vectors(self, tokens: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """At each place: the key, its count in the caption and its squared idf; then each order's norm."""
        keys = ngram_keys(tokens)
        place = tf.minimum(tf.searchsorted(self.keys, tf.reshape(keys, [-1])), tf.size(self.keys) - 1)
        place = tf.reshape(place, tf.shape(keys))
        idf = tf.where(tf.equal(tf.gather(self.keys, place), keys), tf.gather(self.weights, place), self.unseen)
        squared = tf.square(idf) * tf.cast(tf.not_equal(keys, 0), tf.float64)
        counts = tf.cast(_occurrences(keys, keys), tf.float64)
        return keys, counts, squared, tf.sqrt(tf.reduce_sum(counts * squared, -1))

    def encode(self, regions: Tensors, images: tf.Tensor) -> list[tf.Tensor]:
        """The references of the numbered training images: `[B, reference, ...]`."""
        chosen = tf.gather(self.tokens, images)
        tokens = chosen.to_tensor()
        keys, _, _, norms = self._vectors(tokens)
        return [keys, norms, caption_lengths(tokens), tf.cast(chosen.row_lengths(), tf.float64)]

    def _score_rows(self, memory: list[tf.Tensor], tokens: tf.Tensor, rows: Rows) -> tf.Tensor:
        """`[rows]`, on the raw scale, where good captions score about 1."""
        if not self.count_end:
            tokens = tf.where(tf.equal(tokens, END), NULL, tokens)
        their_keys, their_norms, their_lengths, references = (tf.gather(x, rows.image) for x in memory)
        keys, counts, squared, norms = (x[:, None] for x in self._vectors(tokens))
        theirs = tf.cast(_occurrences(keys, their_keys), tf.float64)  # [rows, reference, 4, T]
        # An n-gram that a caption holds k times is met k times here, hence the division.
        overlap = tf.reduce_sum(tf.minimum(counts, theirs) * theirs * squared / counts, -1)
        cosine = tf.math.divide_no_nan(overlap, norms * their_norms)
        # pycocoevalcap measures length in bigrams.
        gap = tf.maximum(caption_lengths(tokens)[:, None], 1) - tf.maximum(their_lengths, 1)
        penalty = tf.exp(-tf.square(tf.cast(gap, tf.float64)) / (2 * SIGMA**2))
        return tf.cast(10 * tf.reduce_sum(tf.reduce_mean(cosine, -1) * penalty, 1) / references, tf.float32)


class DecodedCiderReward(CiderReward):
    """For a captioner of subword tokens. CIDEr counts words, so its captions are first spelled out."""

    def __init__(self, references: Sequence[Sequence[str]], subwords: Vocabulary) -> None:
        super().__init__(references, Vocabulary(RESERVED[:UNKNOWN], subwords.text))
        self.subwords = subwords

    def _word_ids(self, tokens: np.ndarray) -> np.ndarray:
        def number(word: str) -> int:  # A word that no reference has still equals itself, and no other.
            return self.ids.get(word) or len(self.ids) + zlib.crc32(word.encode()) % 2**30

        captions = [[*map(number, self.subwords.spell(row)), END] for row in tokens]
        longest = max(map(len, captions))
        return np.array([caption + [NULL] * (longest - len(caption)) for caption in captions], np.int32)

    def _score_rows(self, memory: list[tf.Tensor], tokens: tf.Tensor, rows: Rows) -> tf.Tensor:
        words = tf.numpy_function(self._word_ids, [tokens], tf.int32, stateful=False)
        return super()._score_rows(memory, tf.ensure_shape(words, [tokens.shape[0], None]), rows)
