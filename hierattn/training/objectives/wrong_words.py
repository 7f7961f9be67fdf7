"""Real captions with one word made wrong, as fakes for a discriminator."""

import numpy as np
import tensorflow as tf

from hierattn.data.text.lexicon import meanings
from hierattn.data.text.tokens import END, UNKNOWN
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.models.ops import fold, sizes
from hierattn.system.errors import UserError


def _single_token(vocabulary: Vocabulary, word: str) -> int | None:
    ids = vocabulary.encode(word) or []
    return ids[0] if ids[1:] == [END] and not (vocabulary.text.unknown and ids[0] == UNKNOWN) else None


class WrongWords:
    def __init__(self, vocabulary: Vocabulary) -> None:
        tokens = {word: token for word in meanings() if (token := _single_token(vocabulary, word))}
        most = max(len(meaning.rivals) for meaning in meanings().values())
        rivals = np.zeros([len(vocabulary), most], np.int32)
        for word, token in tokens.items():
            known = [tokens[rival] for rival in meanings()[word].rivals if rival in tokens]
            rivals[token, : len(known)] = known
        if not rivals.any():
            raise UserError("discriminator.wrong_words swaps English words, and this vocabulary has none that it knows")
        self.rivals, self.counts = tf.constant(rivals), tf.constant(np.count_nonzero(rivals, 1), tf.float32)

    def __call__(self, captions: tf.Tensor, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The changed captions `[B, S, T]`, and `[B, S]`, which is 0 where a caption has no word to change."""
        counts = tf.gather(self.counts, captions)
        lots = tf.where(counts > 0, tf.random.stateless_uniform(sizes(captions), fold(seed, 0)), -1.0)
        is_chosen = tf.one_hot(tf.argmax(lots, 2), sizes(captions)[2], True, False) & (counts > 0)
        choice = tf.cast(counts * tf.random.stateless_uniform(sizes(captions), fold(seed, 1)), tf.int32)
        wrong = tf.gather_nd(self.rivals, tf.stack([captions, choice], -1))
        return tf.where(is_chosen, wrong, captions), tf.cast(tf.reduce_any(is_chosen, 2), tf.float32)
