"""A pretrained captioner as a reader: how likely it finds a given sentence for a picture, and what it would write."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from hierattn.checking.sentences import Sentence
from hierattn.models.base import CaptionModel
from hierattn.text.lexicon import FUNCTION_WORDS
from hierattn.text.vocabulary import Vocabulary

#: Sentences that are read together. Each of their tokens has a logit for the whole vocabulary, which takes memory.
BATCH = 8


@dataclass(frozen=True)
class Reading:
    words: np.ndarray  # [word]: its log-probability, given the picture and the words before it.
    choices: np.ndarray  # [word, V]: the log-probability of each token that could have begun it.
    total: float  # The whole sentence's log-probability.


class Reader:
    def __init__(self, model: CaptionModel, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        regions = {"global": tf.TensorSpec([1, None, model.widths["global"]])}
        self._encode = tf.function(model.encode, input_signature=[regions], autograph=False)
        memory = tf.nest.map_structure(
            tf.TensorSpec.from_tensor, self._encode.get_concrete_function().structured_outputs
        )

        def read(memory: Any, tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            """Each token's log-probability `[S, T]`, and that of every token in the first sentence `[T, V]`."""
            logits = model.teacher_force(memory, tokens[None])[0][0]
            errors = tf.nn.sparse_softmax_cross_entropy_with_logits(tokens, logits)
            return -errors * tf.cast(tokens > 0, tf.float32), tf.nn.log_softmax(logits[0])

        self._read = tf.function(read, input_signature=[memory, tf.TensorSpec([None, None], tf.int32)], autograph=False)

    @functools.cached_property
    def whole_words(self) -> dict[int, str]:
        """The tokens that are a word of three or more small letters which could name something in a picture."""
        texts = (piece.decode(errors="ignore") for piece in self.vocabulary.pieces)
        words = {token: text[1:] for token, text in enumerate(texts) if len(text) > 3 and text[0] == " "}
        return {t: w for t, w in words.items() if w.isalpha() and w.islower() and w not in FUNCTION_WORDS}

    def first_token(self, word: str) -> int:
        return self.vocabulary.encode_beginning(word)[0]

    def look(self, features: np.ndarray) -> Any:
        """The captioner's memory of one picture."""
        return self._encode({"global": tf.constant(features[None], tf.float32)})

    def read(self, memory: Any, sentence: Sentence) -> Reading:
        pieces = sentence.pieces()
        ends = [len(self.vocabulary.encode_beginning("".join(pieces[: n + 1]))) for n in range(len(pieces))]
        # A word's own first token comes after those of any comma or hyphen before it.
        before = ["".join(pieces[:n]) + sentence.joints[n].strip() for n in range(1, len(pieces))]
        starts = [0, *(len(self.vocabulary.encode_beginning(text)) for text in before)]
        own, choices = self._read(memory, tf.constant([self.vocabulary.encode_beginning(sentence.text)]))
        own = own[0].numpy()
        words = [own[start:end].sum() for start, end in zip(starts, ends, strict=True)]
        return Reading(np.array(words), choices.numpy()[np.minimum(starts, len(own) - 1)], float(own.sum()))

    def likelihoods(self, memory: Any, sentences: Sequence[Sentence]) -> np.ndarray:
        """The log-probability of each whole sentence."""
        rows = [self.vocabulary.encode_beginning(sentence.text) for sentence in sentences]
        found = np.zeros(len(rows))
        for start in range(0, len(rows), BATCH):
            tokens = tf.ragged.constant(rows[start : start + BATCH]).to_tensor()
            found[start : start + BATCH] = self._read(memory, tokens)[0].numpy().sum(1)
        return found
