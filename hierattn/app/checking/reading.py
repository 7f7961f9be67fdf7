"""A pretrained captioner as a reader: how likely it finds a given sentence for a picture, and what it would write."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hierattn.app.captioning.networks import CaptionNetworks, ChatNetworks, Subject
from hierattn.app.captioning.search import log_softmax
from hierattn.app.captioning.sessions import ChatSession
from hierattn.app.checking.sentences import Sentence
from hierattn.data.text.lexicon import FUNCTION_WORDS

#: Sentences that are read together. Each of their tokens has a logit for the whole vocabulary, which takes memory.
BATCH = 8


@dataclass(frozen=True)
class Reading:
    words: np.ndarray  # [word]: its log-probability, given the picture and the words before it.
    choices: np.ndarray  # [word, V]: the log-probability of each token that could have begun it.
    total: float  # The whole sentence's log-probability.
    tokens: int  # Its length.


class Reader:
    def __init__(self, networks: CaptionNetworks) -> None:
        assert isinstance(networks, ChatNetworks)
        self.networks, self.vocabulary = networks, networks.source.vocabulary

    @functools.cached_property
    def whole_words(self) -> dict[int, str]:
        """The tokens that are a word of three or more small letters which could name something in a picture."""
        texts = (piece.decode(errors="ignore") for piece in self.vocabulary.pieces)
        words = {token: text[1:] for token, text in enumerate(texts) if len(text) > 3 and text[0] == " "}
        return {t: w for t, w in words.items() if w.isalpha() and w.islower() and w not in FUNCTION_WORDS}

    def first_token(self, word: str) -> int:
        return self.vocabulary.encode_beginning(word)[0]

    def look(self, features: np.ndarray) -> ChatSession:
        """The captioner's memory of one picture."""
        return self.networks.start_chats([Subject({"global": features})])

    def _read(self, memory: ChatSession, rows: Sequence[Sequence[int]]) -> tuple[list[np.ndarray], np.ndarray]:
        """For each sentence, its tokens' log-probabilities; and that of every token in the first sentence `[T, V]`.

        A beginning that several sentences share is read once.
        """
        paths = [[tuple(row[:length]) for length in range(len(row))] for row in rows]
        numbers = {beginning: n for n, beginning in enumerate(dict.fromkeys(x for path in paths for x in path))}
        everything = log_softmax(memory.read(list(numbers)))
        own = [everything[[numbers[x] for x in path], row] for path, row in zip(paths, rows, strict=True)]
        return own, everything[: len(rows[0])]

    def read(self, memory: ChatSession, sentence: Sentence) -> Reading:
        pieces = sentence.pieces()
        ends = [len(self.vocabulary.encode_beginning("".join(pieces[: n + 1]))) for n in range(len(pieces))]
        # A word's own first token comes after those of any comma or hyphen before it.
        before = ["".join(pieces[:n]) + sentence.joints[n].rstrip() for n in range(len(pieces))]
        starts = [len(self.vocabulary.encode_beginning(text)) if text else 0 for text in before]
        (own,), choices = self._read(memory, [self.vocabulary.encode_beginning(sentence.text)])
        words = [own[start:end].sum() for start, end in zip(starts, ends, strict=True)]
        return Reading(np.array(words), choices[np.minimum(starts, len(own) - 1)], float(own.sum()), len(own))

    def likelihoods(self, memory: ChatSession, sentences: Sequence[Sentence]) -> np.ndarray:
        """The log-probability of each whole sentence."""
        rows = [self.vocabulary.encode_beginning(sentence.text) for sentence in sentences]
        groups = (rows[start : start + BATCH] for start in range(0, len(rows), BATCH))
        return np.array([own.sum() for group in groups for own in self._read(memory, group)[0]])
