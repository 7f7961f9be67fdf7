"""SigLIP's tokenizer."""

import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hierattn.system import files

#: The token that ends a text. It is also the padding.
END_OF_TEXT = 1
WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)


class TextTokenizer:
    def __init__(self, path: Path, length: int) -> None:
        import tokenizers

        inner: Any = tokenizers.Tokenizer.from_str(files.read_text(path))
        self.inner = inner.compile() if hasattr(inner, "compile") else inner  # Only tokenizers 1.0 and later have it.
        self.length = length

    def encode(self, text: str) -> list[int]:
        """As in SigLIP's training, the text loses its case and its punctuation."""
        return list(self.inner.encode(text.translate(WITHOUT_PUNCTUATION), add_special_tokens=False).ids)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """`[texts, length]`. The tower was trained on rows of this one length, and misreads shorter ones."""
        rows = np.full([len(texts), self.length], END_OF_TEXT, np.int32)
        for row, text in zip(rows, texts, strict=True):
            ids = self.encode(text)[: self.length - 1]
            row[: len(ids)] = ids
        return rows
