"""Text cleaning and the vocabulary of Yan et al., section 4.2.2."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hierattn.config.schema import Text
from hierattn.data.text import ptb
from hierattn.data.text.tokens import END, NULL, START, UNKNOWN
from hierattn.system import files
from hierattn.system.errors import UserError

FORMAT_VERSION = 1
#: Upper case, so that no lower-cased word of a caption can equal one.
RESERVED = ["<NULL>", "<START>", "<END>", "<UNK>"]
#: Kana and Han are written without spaces, so each character is a word.
UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
#: The cleaning of the paper and of its code. A third kind, `unicode`, suits any language.
CLEANING: dict[str, dict[int, Any]] = {
    "paper": str.maketrans(
        {**dict.fromkeys(".,()-。、，（）।", " "), "&": " and ", "’": "'", "‘": "'", "“": '"', "”": '"'}
    ),
    "original": str.maketrans({**dict.fromkeys(".,'\"()’‘“”"), "-": " ", "&": "and"}),
}


def space_out(caption: str) -> str:
    return re.sub(f"([{UNSPACED}])", r" \1 ", caption)


def _trimmed(word: str) -> str:
    """Without the punctuation around it that scoring ignores, so that a perfect model scores 100."""
    bare = word.strip(ptb.foreign_punctuation() + "'`\".?!,:;-")
    abbreviated = f"{bare}." in word and ptb.tokenize(f"{bare}.") != ptb.tokenize(bare)
    return bare + "." * abbreviated


def split_words(caption: str, cleaning: str) -> list[str]:
    if cleaning == "unicode":
        words = space_out(ptb.turkish_case(caption).replace("’", "'").lower()).split()
        return list(filter(None, (word if word.isalnum() else _trimmed(word) for word in words)))
    return space_out(caption.lower().translate(CLEANING[cleaning])).split()


def join_words(words: Iterable[str]) -> str:
    return re.sub(f" ?([{UNSPACED}]) ?", r"\1", " ".join(words))


class Vocabulary:
    #: False where a word may take several tokens.
    tokens_are_words = True

    def __init__(self, words: Sequence[str], text: Text) -> None:
        """`words` starts with the reserved ones."""
        self.words, self.text = list(words), text
        self.ids = {word: index for index, word in enumerate(words)}
        self.reserved = UNKNOWN + 1 if text.unknown else UNKNOWN
        #: Tokens in a caption that is trained on, END included.
        self.limit = text.max_words + 1

    def __len__(self) -> int:
        return len(self.words)

    @property
    def pieces(self) -> list[bytes]:
        """Each token's text, which joined gives a caption. The reserved ones have none."""
        return [b""] * self.reserved + [f"{word} ".encode() for word in self.words[self.reserved :]]

    @classmethod
    def build(cls, captions: Iterable[str], text: Text, base: "Vocabulary | None" = None) -> "Vocabulary":
        """Frequent words first. A `base` keeps its ids, and new words follow."""
        counts: Counter[str] = Counter()
        for caption in captions:
            if len(words := split_words(caption, text.cleaning)) <= text.max_words:
                counts.update(words)
        if not counts:
            raise UserError(f"no training caption has between 1 and {text.max_words} words; raise text.max_words")
        vocabulary = base or cls(RESERVED[: UNKNOWN + text.unknown], text)
        least = 1 if text.keeps_every_word else text.min_count
        frequent = [word for word, count in counts.items() if count >= least and word not in vocabulary.ids]
        result = cls(vocabulary.words + sorted(frequent, key=lambda word: (-counts[word], word)), text)
        if not any(word in result.ids for word in counts):
            raise UserError(f"no word occurs {text.min_count} times in the training captions; lower text.min_count")
        return result

    def encode(self, caption: str) -> list[int] | None:
        """Ids with END. None for a caption that is too long, or left with no word."""
        words = split_words(caption, self.text.cleaning)
        ids = [self.ids.get(word, UNKNOWN) for word in words if self.text.unknown or word in self.ids]
        return [*ids, END] if ids and len(words) <= self.text.max_words else None

    def report(self, captions: Sequence[str]) -> str:
        """Says which share of the training captions and their words the vocabulary loses."""
        kept = [caption for caption in captions if self.encode(caption)]
        return (
            f"Vocabulary: {self._losses(captions)} Training on {len(kept):,} of {len(captions):,} captions "
            f"({self._limits()})."
        )

    def _limits(self) -> str:
        return f"those with 1 to {self.text.max_words} words"

    def _losses(self, captions: Sequence[str]) -> str:
        split = [split_words(caption, self.text.cleaning) for caption in captions]
        words = [word for found in split if len(found) <= self.text.max_words for word in found]
        lost = 100 * sum(word not in self.ids for word in words) / max(len(words), 1)
        fate = "become <UNK>, which is never generated" if self.text.unknown else "are cut out, as in the paper"
        why = f": those that occur fewer than {self.text.min_count} times {fate}" if lost else ""
        return f"{len(self):,} words. It loses {lost:.1f}% of the captions' words{why}."

    def encode_beginning(self, text: str) -> list[int]:
        """The ids of a prefix that every caption is to start with."""
        words = split_words(text, self.text.cleaning)
        if unknown := [word for word in words if word not in self.ids]:
            raise UserError(f"the prefix has {unknown[0]!r}, a word that this run does not know")
        return [self.ids[word] for word in words]

    def group(self, tokens: Sequence[int]) -> list[tuple[str, list[int]]]:
        """Each word, END included, with the places of its tokens."""
        return [(self.words[token], [place]) for place, token in enumerate(tokens)]

    def spell(self, tokens: Iterable[int]) -> list[str]:
        return [self.words[token] for token in tokens if token not in (NULL, START, END)]

    def decode(self, tokens: Iterable[int]) -> str:
        return join_words(self.spell(tokens))

    def save(self, path: Path) -> None:
        files.write_json(path, {"format_version": FORMAT_VERSION, "words": self.words}, 0)

    @classmethod
    def load(cls, path: Path, text: Text) -> "Vocabulary":
        words = files.read_versioned(path, FORMAT_VERSION, words=list)["words"]
        if not all(isinstance(word, str) for word in words):
            raise UserError(f"{path} is damaged: a word is not text")
        return cls(words, text)
