"""Rules on a caption's text: how it begins, how long it is, and that it ends with a sentence."""

import functools
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hierattn.app.captioning.sentences import ends_sentence, has_just_looped, sentences_of, words_of
from hierattn.data.text.lexicon import FUNCTION_WORDS, meanings
from hierattn.data.text.tokens import END
from hierattn.data.text.vocabulary import Vocabulary

#: The fewest words that follow a prefix which could stand alone, such as a name or a trigger word.
WORDS_AFTER_PREFIX = 4


@dataclass(frozen=True)
class Wording:
    first_words: tuple[str, ...] = ()  # If there are any, a caption begins with one of them.
    sentences: int | None = None  # A caption ends after this many.
    min_words: int = 0
    max_words: int | None = None
    #: False leaves sentences and loops as the model writes them.
    tidy: bool = True
    #: What a token's log-probability loses if the caption has that token already: once, and for each time.
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0


@functools.lru_cache(4)
def _tokens_that_begin_words(vocabulary: Vocabulary) -> np.ndarray:
    return np.flatnonzero([piece[:1].isspace() for piece in vocabulary.pieces])


class Rules:
    """A `Wording` in terms of one vocabulary's tokens. The papers' captioners write no punctuation, so of all the
    rules only `max_words` applies to them."""

    def __init__(self, wording: Wording, vocabulary: Vocabulary, prefix: Sequence[int] = ()) -> None:
        self.wording, self.vocabulary = wording, vocabulary
        self.has_sentences = wording.tidy and not vocabulary.tokens_are_words
        self.first_tokens = self._first_tokens(prefix)
        #: The token that closes a sentence which has run out of room.
        self.full_stop = vocabulary.pieces.index(b".") if self.has_sentences else END
        #: A caption may end once it has this many words, so a description always follows the prefix.
        self.words_with_description = 0
        #: The prefix's own sentences do not count towards the limit on sentences.
        self._given_sentences = len(sentences_of(vocabulary.decode(prefix))) if prefix else 0
        if prefix:
            more = 1 if vocabulary.tokens_are_words or self._needs_a_word(prefix) else WORDS_AFTER_PREFIX
            self.words_with_description = min(self._count_words(prefix) + more, wording.max_words or sys.maxsize)

    def _first_tokens(self, prefix: Sequence[int]) -> Sequence[int]:
        """The tokens with which the model may begin, after any prefix. It is empty if all may."""
        text = self.vocabulary.decode(prefix)
        openings = [self.vocabulary.encode_beginning(word)[0] for word in self.wording.first_words]
        if not prefix or ends_sentence(text):
            return openings
        words = text.lower().split()
        is_english = any(word in FUNCTION_WORDS for word in words) or all(word in meanings() for word in words)
        if is_english or not (self.has_sentences and text[-1:].isascii()):
            return []
        # A name or a trigger word is kept whole. The untrained model would echo it, unless plain English comes next.
        pieces, following = self.vocabulary.pieces, _tokens_that_begin_words(self.vocabulary).tolist()
        if openings:
            following = [x for x in following if x in openings or pieces[x].decode("latin-1")[1:] in FUNCTION_WORDS]
        return [*following, *([pieces.index(b".")] if text[-1].isalnum() else [])]

    def _count_words(self, tokens: Sequence[int]) -> int:
        return len(words_of(self.vocabulary.decode(tokens)))

    def _needs_a_word(self, prefix: Sequence[int]) -> bool:
        """True for the beginning of a description, such as "A dog on the", which one more word may finish."""
        text = self.vocabulary.decode(prefix)
        words = text.lower().split()
        is_open = not ends_sentence(text) and not text.endswith((",", ";", ":"))
        return is_open and len(words) >= WORDS_AFTER_PREFIX and any(word in FUNCTION_WORDS for word in words[-3:])

    def has_description(self, tokens: Sequence[int]) -> bool:
        """False while the caption is little more than its prefix."""
        return not self.words_with_description or self._count_words(tokens) >= self.words_with_description

    def restrict_beginning(self, logits: np.ndarray) -> np.ndarray:
        if not self.first_tokens:
            return logits
        allowed = np.full_like(logits, -np.inf)
        allowed[..., self.first_tokens] = logits[..., self.first_tokens]
        return allowed

    def adjust(self, tokens: Sequence[int], log_probabilities: np.ndarray) -> None:
        """Changes the next token's log-probabilities in place."""
        wording = self.wording
        if wording.presence_penalty or wording.frequency_penalty:
            used, counts = np.unique(np.array(tokens, int), return_counts=True)
            log_probabilities[used] -= wording.presence_penalty + wording.frequency_penalty * counts
        if not self.has_description(tokens):
            log_probabilities[END] = -np.inf
            return
        if not self.has_sentences:
            return
        text = self.vocabulary.decode(tokens)
        if (
            wording.sentences
            and ends_sentence(text)
            and len(sentences_of(text)) >= wording.sentences + self._given_sentences
        ):
            # The model may want another sentence, and then this one is over just the same. It may also go on
            # within the word, as in "3.5" or before a closing quotation mark.
            others = _tokens_that_begin_words(self.vocabulary)
            total = np.exp(log_probabilities[END]) + np.exp(log_probabilities[others]).sum()
            log_probabilities[others], log_probabilities[END] = -np.inf, np.log(max(total, 1e-30))
        elif not text or len(words_of(text)) < wording.min_words:
            log_probabilities[END] = -np.inf

    def allows(self, tokens: Sequence[int]) -> bool:
        """False once a caption is over its limit, or has begun to loop."""
        if not (self.has_sentences or self.wording.max_words):
            return True
        text = self.vocabulary.decode(tokens)
        if self.wording.max_words and len(words_of(text)) > self.wording.max_words:
            return False
        return not (self.has_sentences and has_just_looped(text))

    def dangles(self, tokens: Sequence[int]) -> bool:
        """True if the last word is one on which no English sentence ends, such as "a" or "with"."""
        words = self.vocabulary.decode(tokens).lower().split()
        return not words or words[-1] in FUNCTION_WORDS or words[-1].endswith((",", ";", ":"))

    def whole_sentences(self, tokens: Sequence[int]) -> int:
        """How many of the tokens make up finished sentences."""
        if not self.has_sentences:
            return 0
        pieces = self.vocabulary.pieces
        for count in range(len(tokens), 0, -1):
            is_between_words = count == len(tokens) or not pieces[tokens[count]][:1].isalnum()
            if is_between_words and ends_sentence(self.vocabulary.decode(tokens[:count])):
                return count
        return 0
