"""From a checkpoint in transformers' idefics3 format to our sizes and weights, and our adapters back to peft's."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import AliasChoices, AliasPath, BaseModel, Field, PositiveInt, ValidationError

from hierattn.system import files
from hierattn.system.errors import UserError
from hierattn.system.hub import WeightsFile


class VisionConfig(BaseModel):
    """transformers may leave out a value that equals its default, so the defaults here are its own."""

    num_hidden_layers: PositiveInt = 12
    num_attention_heads: PositiveInt = 16
    image_size: PositiveInt = 224
    layer_norm_eps: float = 1e-6
    hidden_act: Literal["gelu_pytorch_tanh"] = "gelu_pytorch_tanh"


class TextConfig(BaseModel):
    """A `Literal` marks a choice of architecture, of which we compute only that one."""

    model_type: Literal["llama"] = "llama"
    hidden_size: PositiveInt = 4096
    intermediate_size: PositiveInt = 11008
    num_hidden_layers: PositiveInt = 32
    num_attention_heads: PositiveInt = 32
    num_key_value_heads: PositiveInt | None = None
    rms_norm_eps: float = 1e-6
    hidden_act: Literal["silu"] = "silu"
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False
    # transformers 5 moved the rotary embedding's settings into `rope_parameters`.
    rope_theta: float = Field(
        10000, validation_alias=AliasChoices(AliasPath("rope_parameters", "rope_theta"), "rope_theta")
    )
    rope_type: Literal["default"] = Field(
        "default",
        validation_alias=AliasChoices(
            AliasPath("rope_parameters", "rope_type"),
            AliasPath("rope_scaling", "rope_type"),
            AliasPath("rope_scaling", "type"),
        ),
    )


class Idefics3Config(BaseModel):
    vision_config: VisionConfig
    text_config: TextConfig
    scale_factor: PositiveInt = 2


def read_config(path: Path) -> Idefics3Config:
    try:
        return Idefics3Config.model_validate(files.read_json(path))
    except ValidationError as error:
        first = error.errors()[0]
        key, found = ".".join(map(str, first["loc"])), "absent" if first["type"] == "missing" else first["input"]
        raise UserError(f"{path} is not of SmolVLM's architecture: its {key} is {found!s:.60}") from None


#: Our weights in a decoder block, and the checkpoint's. Matrices that read the same input are stacked into one.
BLOCK_WEIGHTS = {
    "attention_norm/scale": ["input_layernorm"],
    "query_key_value/kernel": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "mix/kernel": ["self_attn.o_proj"],
    "feed_forward_norm/scale": ["post_attention_layernorm"],
    "gate_up/kernel": ["mlp.gate_proj", "mlp.up_proj"],
    "down/kernel": ["mlp.down_proj"],
}


def outer_weights(checkpoint: WeightsFile, order: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The decoder's weights outside its blocks, under our names. `order` has the checkpoint's id for each of ours."""
    embedding = "model.text_model.embed_tokens.weight"
    yield "embedding", checkpoint[embedding][order]
    # A checkpoint whose output matrix is tied to its embedding stores only the embedding.
    yield "output/kernel", checkpoint["lm_head.weight" if "lm_head.weight" in checkpoint else embedding][order]
    yield "norm/scale", checkpoint["model.text_model.norm.weight"]


def block_weights(checkpoint: WeightsFile, number: int, adapters: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A block's weights under our names. Any `adapters` are added into their matrices, as `W + 2 B A`."""
    weights = {}
    for ours, parts in BLOCK_WEIGHTS.items():
        stacked = np.concatenate([checkpoint[f"model.text_model.layers.{number}.{part}.weight"] for part in parts])
        if adapters and ours.endswith("/kernel"):
            a, b = (adapters[f"block_{number}/{ours.removesuffix('kernel')}{factor}"] for factor in "ab")
            stacked = stacked.astype(np.float32) + 2 * b @ a
        weights[ours] = stacked
    return weights


def peft_adapters(
    arrays: Mapping[str, np.ndarray], rank: int, text: TextConfig, base: str
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The matrices that we stack share one `A`, and each gets its own rows of `B`."""
    keys = text.hidden_size // text.num_attention_heads * (text.num_key_value_heads or text.num_attention_heads)
    cuts = {"query_key_value": [text.hidden_size, text.hidden_size + keys], "gate_up": [text.intermediate_size]}
    adapted = {name.removesuffix("/kernel"): parts for name, parts in BLOCK_WEIGHTS.items() if "kernel" in name}
    weights: dict[str, np.ndarray] = {}
    for number in range(text.num_hidden_layers):
        for ours, parts in adapted.items():
            a, b = (arrays[f"block_{number}/{ours}/{factor}"] for factor in "ab")
            for part, rows in zip(parts, np.split(b, cuts.get(ours, [])), strict=True):
                name = f"base_model.model.model.text_model.layers.{number}.{part}"
                weights |= {f"{name}.lora_A.weight": a, f"{name}.lora_B.weight": rows}
    config = {
        "peft_type": "LORA",
        "base_model_name_or_path": base,
        "r": rank,
        "lora_alpha": 2 * rank,
        "target_modules": r".*text_model\.layers\.\d+\.(self_attn|mlp)\.\w+_proj",
    }
    return config, weights
