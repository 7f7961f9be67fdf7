"""SmolVLM's tokenizer and its chat format."""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

from hierattn.data.text.tokens import END
from hierattn.system import files
from hierattn.system.errors import UserError

START_OF_CHAT, END_OF_ANSWER = "<|im_start|>", "<end_of_utterance>"
IMAGE_EDGE, WHOLE_IMAGE = "<fake_token_around_image>", "<global-img>"


class SmolVLMTokenizer:
    """It gives the checkpoint's ids, except that the end of an answer changes places with our END.

    The checkpoint's ids 0 and 1 are special tokens, so they can serve as our NULL and START.
    """

    def __init__(self, path: Path) -> None:
        import tokenizers

        content = files.read_json(path)
        added = {token["content"]: token["id"] for token in content["added_tokens"]}
        for token in (START_OF_CHAT, END_OF_ANSWER, IMAGE_EDGE, WHOLE_IMAGE):
            if token not in added:
                raise UserError(f"{path} is not SmolVLM's tokenizer: it lacks {token}")
        self.spellings = {number: token for token, number in (content["model"]["vocab"] | added).items()}
        # Without its added tokens it reads "<image>" as text, so no caption or prompt can hold markup.
        inner: Any = tokenizers.Tokenizer.from_str(json.dumps(content | {"added_tokens": []}))
        self.inner = inner.compile() if hasattr(inner, "compile") else inner  # Only tokenizers 1.0 and later have it.
        self.order = np.arange(len(self.spellings))  # It maps our ids to the checkpoint's, and back.
        self.order[[END, added[END_OF_ANSWER]]] = added[END_OF_ANSWER], END
        self.markup = {token: int(self.order[number]) for token, number in added.items()}
        self.special = sorted(set(self.markup.values()) - {END})

    def encode(self, text: str) -> list[int]:
        return self.order[np.asarray(self.inner.encode(text, add_special_tokens=False).ids, int)].tolist()

    @functools.cached_property
    def pieces(self) -> list[bytes]:
        """Each token's bytes, and none for a special one. A token may be part of a character."""
        # Byte-level BPE writes a printable byte as itself, and the others as U+0100 and up.
        printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
        others = [byte for byte in range(256) if byte not in printable]
        table = {256 + number: byte for number, byte in enumerate(others)}
        special = {END, *self.special}
        return [
            b"" if ours in special else self.spellings[theirs].translate(table).encode("latin-1")
            for ours, theirs in enumerate(self.order.tolist())
        ]

    def chat(self, prompt: str, image: list[int], rows: int = 0, columns: int = 0) -> list[int]:
        """All the tokens up to where the answer begins. `image` stands for each tile, and for the whole picture."""
        edge, tokens = self.markup[IMAGE_EDGE], [self.markup[START_OF_CHAT], *self.encode("User:")]
        for row in range(1, rows + 1):
            for column in range(1, columns + 1):
                if (name := f"<row_{row}_col_{column}>") not in self.markup:
                    raise UserError(f"this model cannot read so many tiles: its tokenizer lacks {name}")
                tokens += [edge, self.markup[name], *image]
            tokens += self.encode("\n" if row < rows else "\n\n")
        tokens += [edge, self.markup[WHOLE_IMAGE], *image, edge]
        return [*tokens, *self.encode(prompt), END, *self.encode("\nAssistant:")]
