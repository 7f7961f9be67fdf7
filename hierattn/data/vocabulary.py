"""Text cleaning and the vocabulary of Yan et al., section 4.2.2."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hierattn import files
from hierattn.config.schema import Text
from hierattn.errors import UserError
from hierattn.tokens import END, NULL, START, UNKNOWN

FORMAT_VERSION = 1
#: Upper case, so that no lower-cased word of a caption can equal one.
RESERVED = ["<NULL>", "<START>", "<END>", "<UNK>"]
#: Kana and Han are written without spaces, so each character is a word.
UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
CLEANING: dict[str, dict[int, Any]] = {
    "paper": str.maketrans(
        {**dict.fromkeys(".,()-。、，（）।", " "), "&": " and ", "’": "'", "‘": "'", "“": '"', "”": '"'}
    ),
    "original": str.maketrans({**dict.fromkeys(".,'\"()’‘“”"), "-": " ", "&": "and"}),
}


def space_out(caption: str) -> str:
    return re.sub(f"([{UNSPACED}])", r" \1 ", caption)


def split_words(caption: str, cleaning: str) -> list[str]:
    return space_out(caption.lower().translate(CLEANING[cleaning])).split()


def join_words(words: Iterable[str]) -> str:
    return re.sub(f" ?([{UNSPACED}]) ?", r"\1", " ".join(words))


class Vocabulary:
    def __init__(self, words: Sequence[str], text: Text) -> None:
        """`words` starts with the reserved ones."""
        self.words, self.text = list(words), text
        self.ids = {word: index for index, word in enumerate(words)}
        self.reserved = UNKNOWN + 1 if text.unknown else UNKNOWN

    def __len__(self) -> int:
        return len(self.words)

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
        frequent = [word for word, count in counts.items() if count >= text.min_count and word not in vocabulary.ids]
        result = cls(vocabulary.words + sorted(frequent, key=lambda word: (-counts[word], word)), text)
        if not any(word in result.ids for word in counts):
            raise UserError(f"no word occurs {text.min_count} times in the training captions; lower text.min_count")
        return result

    def encode(self, caption: str) -> list[int] | None:
        """Ids with END. None for a caption that is too long, or left with no word."""
        words = split_words(caption, self.text.cleaning)
        ids = [self.ids.get(word, UNKNOWN) for word in words if self.text.unknown or word in self.ids]
        return [*ids, END] if ids and len(words) <= self.text.max_words else None

    def spell(self, tokens: Iterable[int]) -> list[str]:
        return [self.words[token] for token in tokens if token not in (NULL, START, END)]

    def decode(self, tokens: Iterable[int]) -> str:
        return join_words(self.spell(tokens))

    def save(self, path: Path) -> None:
        files.write_json(path, {"format_version": FORMAT_VERSION, "words": self.words}, 0)

    @classmethod
    def load(cls, path: Path, text: Text) -> "Vocabulary":
        return cls(files.read_versioned(path, FORMAT_VERSION, "words")["words"], text)
