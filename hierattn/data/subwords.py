"""SmolVLM's tokens as a vocabulary. They keep a caption's case, punctuation and script."""

import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from hierattn import files
from hierattn.config.schema import Text
from hierattn.data.vocabulary import FORMAT_VERSION, RESERVED, UNSPACED, Vocabulary, split_words
from hierattn.errors import UserError
from hierattn.pretrained import smolvlm
from hierattn.tokens import END

#: Longer captions are not trained on. Some scripts take three tokens for a letter.
MAX_TOKENS = 512


class SubwordVocabulary(Vocabulary):
    def __init__(self, text: Text, limit: int) -> None:
        super().__init__([], text)
        self.limit = limit

    def __len__(self) -> int:
        return len(self.pieces)

    @functools.cached_property
    def pieces(self) -> list[bytes]:
        return smolvlm.tokenizer().pieces

    @functools.cached_property
    def _tokenizer(self) -> smolvlm.Tokenizer:
        return smolvlm.tokenizer()

    @classmethod
    def build(cls, captions: Iterable[str], text: Text, base: Vocabulary | None = None) -> "SubwordVocabulary":
        """Its limit is the longest caption's length."""
        lengths = [len(ids) for ids in map(cls(text, MAX_TOKENS).encode, captions) if ids]
        if not lengths:
            raise UserError(f"every training caption is over {text.max_words} words or {MAX_TOKENS} tokens")
        return cls(text, max(lengths))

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
        return spelled + [(RESERVED[END], [len(tokens) - 1])] * int(tokens[-1] == END)

    def save(self, path: Path) -> None:
        files.write_json(
            path, {"format_version": FORMAT_VERSION, "tokenizer": smolvlm.REPOSITORY.name, "limit": self.limit}
        )

    @classmethod
    def load(cls, path: Path, text: Text) -> "SubwordVocabulary":
        return cls(text, files.read_versioned(path, FORMAT_VERSION, limit=int)["limit"])
