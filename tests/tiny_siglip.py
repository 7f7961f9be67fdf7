"""A tiny random model in the form of SigLIP's files: two layers of two heads, 4 x 4 patches of 4 px, and 16 tokens."""

import json

import numpy as np
from safetensors.numpy import save_file

NAME = "google/siglip-base-patch16-224"
WORDS = "a the of on and is red blue green yellow circle square triangle dog cat two three".split()
WIDTH, INNER, LENGTH = 128, 24, 16


def _random(prefix, shapes, parts, seed):
    for name, shape in parts.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random = np.random.RandomState(seed)
    return {
        f"{prefix}.{name}": random.normal(1.0 * ("norm" in name and "weight" in name), 0.2, shape).astype("f4")
        for name, shape in shapes.items()
    }


SQUARE, PERCEPTRON = (WIDTH, WIDTH), {"mlp.fc1": (INNER, WIDTH), "mlp.fc2": (WIDTH, INNER)}
BLOCK = {"layer_norm1": (WIDTH,), "layer_norm2": (WIDTH,), **PERCEPTRON}
BLOCK |= {f"self_attn.{name}_proj": SQUARE for name in ("q", "k", "v", "out")}
LAYERS = {f"encoder.layers.{layer}.{name}": shape for layer in range(2) for name, shape in BLOCK.items()}


def vision_weights():
    parts = {"embeddings.patch_embedding": (WIDTH, 3, 4, 4), "post_layernorm": (WIDTH,), **LAYERS}
    parts |= {f"head.{n}": s for n, s in {"layernorm": (WIDTH,), "attention.out_proj": SQUARE, **PERCEPTRON}.items()}
    shapes = {"embeddings.position_embedding.weight": (16, WIDTH), "head.probe": (1, 1, WIDTH)}
    shapes |= {"head.attention.in_proj_weight": (3 * WIDTH, WIDTH), "head.attention.in_proj_bias": (3 * WIDTH,)}
    return _random("vision_model", shapes, parts, 0)


def tokenizer():
    pieces = ["<pad>", "</s>", "<unk>", "▁", *"abcdefghijklmnopqrstuvwxyz", *(f"▁{word}" for word in WORDS)]
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    return {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": spaces,
        "decoder": spaces,
        "model": {"type": "Unigram", "unk_id": 2, "vocab": [[piece, -1.0] for piece in pieces]},
    }


def weights():
    shapes = {
        "embeddings.token_embedding.weight": (len(tokenizer()["model"]["vocab"]), WIDTH),
        "embeddings.position_embedding.weight": (LENGTH, WIDTH),
    }
    text = _random("text_model", shapes, {**LAYERS, "final_layer_norm": (WIDTH,), "head": SQUARE}, 1)
    return vision_weights() | text | {"logit_scale": np.float32([2.5]), "logit_bias": np.float32([-1.0])}


def write(models):
    """Writes it below the folder that HIERATTN_MODELS then names."""
    (folder := models / NAME).mkdir(parents=True, exist_ok=True)
    save_file(weights(), folder / "model.safetensors")
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer()))
