"""HuggingFaceTB/SmolVLM-256M-Instruct (Apache-2.0): its sizes, its weights and its chat format."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from hierattn import files
from hierattn.errors import UserError
from hierattn.pretrained.hub import WEIGHTS, Repository
from hierattn.tokens import END

REPOSITORY = Repository(
    "HuggingFaceTB/SmolVLM-256M-Instruct",
    "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
    "74dea5904032e5ae",
    (WEIGHTS, "config.json", "tokenizer.json"),
)
#: The instruction when none is given. Runs store that none was, so it never changes.
PROMPT = "Write a short caption for this image."
#: Untrained and with that instruction, a caption starts with one of these, and not with "In this image we can see".
FIRST_WORDS = ("A", "An", "Two", "Three", "Four", "Several", "Many", "Some", "People")
END_OF_ANSWER = "<end_of_utterance>"


def config() -> dict[str, Any]:
    return files.read_json(REPOSITORY.file("config.json"))


def identity() -> dict[str, Any]:
    """What records and runs store of the base model."""
    other = REPOSITORY.other_weights()
    return {"kind": "smolvlm", **({"weights": other} if other else {"revision": REPOSITORY.revision})}


class Checkpoint:
    """Reads one tensor at a time from the mapped file, in the file's own type."""

    def __init__(self, prefix: str = "") -> None:
        import ml_dtypes  # noqa: F401  It teaches NumPy the file's bfloat16.

        self.path, self.prefix = REPOSITORY.file(WEIGHTS), prefix
        try:
            self.stored = safetensors.safe_open(self.path, "np")
        except safetensors.SafetensorError as error:
            raise UserError(f"{self.path} is damaged ({error}); delete it and fetch it again") from None

    def __getitem__(self, name: str) -> np.ndarray:
        return self.stored.get_tensor(self.prefix + name)


class Tokenizer:
    """Its ids, but with the end of an answer at our END. Ids 0 and 1 are special there too."""

    def __init__(self, path: Path) -> None:
        import tokenizers

        content = files.read_json(path)
        added = {token["content"]: token["id"] for token in content["added_tokens"]}
        self.spellings = {number: token for token, number in (content["model"]["vocab"] | added).items()}
        # Without its added tokens it reads "<image>" as text, so no caption or prompt can hold markup.
        inner: Any = tokenizers.Tokenizer.from_str(json.dumps(content | {"added_tokens": []}))
        self.inner = inner.compile() if hasattr(inner, "compile") else inner  # From 1.0, which needs Python 3.11.
        self.order = np.arange(len(self.spellings))  # From our ids to its, and back.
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


_tokenizer = functools.cache(Tokenizer)


def tokenizer() -> Tokenizer:
    return _tokenizer(REPOSITORY.file("tokenizer.json"))


def first_words() -> list[int]:
    return [tokenizer().encode(f" {word}")[0] for word in FIRST_WORDS]


def decoder_settings(prompt: str | None) -> dict[str, Any]:
    """The arguments of `SmolVLMCaptioner` that the checkpoint and the instruction decide."""
    text, encode, markup = config()["text_config"], tokenizer().encode, tokenizer().markup
    around = markup["<fake_token_around_image>"]
    return {
        "units": text["hidden_size"],
        "hidden_units": text["intermediate_size"],
        "depth": text["num_hidden_layers"],
        "heads": text["num_attention_heads"],
        "key_heads": text["num_key_value_heads"],
        "rope_base": text["rope_theta"],
        "epsilon": text["rms_norm_eps"],
        "before_image": [markup["<|im_start|>"], *encode("User:"), around, markup["<global-img>"]],
        "after_image": [around, *encode(PROMPT if prompt is None else prompt), END, *encode("\nAssistant:")],
        "special": tokenizer().special,
    }


def decoder_weights() -> Iterator[tuple[str, np.ndarray]]:
    """Under our names. Matrices that read the same input are stacked, so that each is one product."""
    theirs, order = Checkpoint(), tokenizer().order
    yield "embedding", theirs["model.text_model.embed_tokens.weight"][order]
    yield "output/kernel", theirs["lm_head.weight"][order]
    yield "norm/scale", theirs["model.text_model.norm.weight"]
    for number in range(config()["text_config"]["num_hidden_layers"]):
        for ours, parts in {
            "attention_norm/scale": ["input_layernorm"],
            "query_key_value/kernel": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
            "mix/kernel": ["self_attn.o_proj"],
            "feed_forward_norm/scale": ["post_attention_layernorm"],
            "gate_up/kernel": ["mlp.gate_proj", "mlp.up_proj"],
            "down/kernel": ["mlp.down_proj"],
        }.items():
            stacked = np.concatenate([theirs[f"model.text_model.layers.{number}.{part}.weight"] for part in parts])
            yield f"block_{number}/{ours}", stacked
