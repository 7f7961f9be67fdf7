"""A pretrained captioner's tokens as a vocabulary. They keep a caption's case, punctuation and script."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Protocol

from hierattn.config.schema import Text
from hierattn.data.text.tokens import END
from hierattn.data.text.vocabulary import FORMAT_VERSION, RESERVED, UNSPACED, Vocabulary, split_words
from hierattn.system import files
from hierattn.system.errors import UserError

#: Longer captions are not trained on. Some scripts take three tokens for a letter.
MAX_TOKENS = 512


class Tokenizer(Protocol):
    def encode(self, text: str) -> list[int]: ...

    @property
    def pieces(self) -> list[bytes]:
        """Each token's bytes, and none for a special one."""


class SubwordVocabulary(Vocabulary):
    tokens_are_words = False

    def __init__(self, read_tokenizer: Callable[[], Tokenizer], text: Text, limit: int = MAX_TOKENS) -> None:
        """The tokenizer is read on first use, since that may need a download."""
        super().__init__([], text)
        self._read_tokenizer, self.limit = read_tokenizer, limit

    def __len__(self) -> int:
        return len(self.pieces)

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        return self._read_tokenizer()

    @property
    def pieces(self) -> list[bytes]:
        return self._tokenizer.pieces

    def fitted_to(self, captions: Iterable[str]) -> "SubwordVocabulary":
        """A copy whose limit is the length of the longest caption."""
        captions = list(captions)
        lengths = [len(ids) for ids in map(self.encode, captions) if ids]
        if not lengths:
            shortest = min((len(self.encode_beginning(caption)) + 1 for caption in captions), default=0)
            if shortest > self.limit:
                raise UserError(
                    f"every training caption is over the model's limit of {self.limit} tokens, and the shortest has "
                    f"{shortest:,}. Its tokenizer takes up to three tokens for a letter outside the Latin script"
                )
            raise UserError(f"every training caption is over {self.text.max_words} words or {self.limit} tokens")
        return SubwordVocabulary(self._read_tokenizer, self.text, max(lengths))

    def _limits(self) -> str:
        return f"those with at most {self.text.max_words} words, and at most the model's limit of {MAX_TOKENS} tokens"

    def _losses(self, captions: Sequence[str]) -> str:
        return f"{len(self):,} tokens. It loses 0.0% of the captions' words."

    def encode_beginning(self, text: str) -> list[int]:
        return self._tokenizer.encode(f" {text}")  # The model's answer starts with a space.

    def encode(self, caption: str) -> list[int] | None:
        ids = [*self.encode_beginning(caption), END]
        fits = len(ids) <= self.limit and len(split_words(caption, self.text.cleaning)) <= self.text.max_words
        return ids if fits else None

    def decode(self, tokens: Iterable[int]) -> str:
        return " ".join(b"".join(self.pieces[token] for token in tokens).decode(errors="ignore").split())

    def spell(self, tokens: Iterable[int]) -> list[str]:
        return split_words(self.decode(tokens), self.text.cleaning)

    def group(self, tokens: Sequence[int]) -> list[tuple[str, list[int]]]:
        words: list[tuple[bytes, list[int]]] = []
        for place, token in enumerate(token for token in tokens if token != END):
            piece = self.pieces[token]
            ended = words and re.search(f"[{UNSPACED}]$", words[-1][0].decode(errors="replace"))
            if not words or ended or (piece[:1].isspace() and words[-1][0].strip()):
                words.append((b"", []))
            words[-1] = words[-1][0] + piece, [*words[-1][1], place]
        spelled = [(word.decode(errors="ignore").strip(), places) for word, places in words]
        if tokens[-1] == END:
            spelled.append((RESERVED[END], [len(tokens) - 1]))
        return spelled

    def save(self, path: Path) -> None:
        files.write_json(path, {"format_version": FORMAT_VERSION, "limit": self.limit})

    @staticmethod
    def stored_limit(path: Path) -> int:
        return files.read_versioned(path, FORMAT_VERSION, limit=int)["limit"]
