"""A tiny random model in the form of SmolVLM's files, and three pictures. It needs only NumPy and Pillow."""

import json

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from safetensors.numpy import save_file

NAME, SMALLER = "HuggingFaceTB/SmolVLM-500M-Instruct", "HuggingFaceTB/SmolVLM-256M-Instruct"
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<global-img>", "<fake_token_around_image>", "<image>",
           "<end_of_utterance>"]  # fmt: skip
WORDS = "A Two Write short caption for this image red blue green circle square the a".split()


TILES = [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)]


def tokenizer(special=SPECIAL):
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens, merges = SPECIAL[:3] + [chr(code) for code in [*printable, *range(256, 324)]], []
    for word in (f"Ġ{word}" for word in WORDS):
        for end in range(2, len(word) + 1):
            if word[:end] not in tokens:
                tokens.append(word[:end])
                merges.append([word[: end - 1], word[end - 1]])
    ids = {token: number for number, token in enumerate(tokens + special[3:])}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {
        "version": "1.0",
        "added_tokens": [{"id": ids[token], "content": token, **flags} for token in special],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": ids, "merges": merges},
    }


def write(models, repository=NAME, seed=0, tiles=False):
    """Writes it below the folder that HIERATTN_MODELS then names."""
    vocabulary = tokenizer(SPECIAL + TILES if tiles else SPECIAL)
    ids = vocabulary["model"]["vocab"]
    shapes = {
        "model.vision_model.embeddings.patch_embedding.weight": (12, 3, 4, 4),
        "model.vision_model.embeddings.patch_embedding.bias": (12,),
        "model.vision_model.embeddings.position_embedding.weight": (64, 12),
        "model.vision_model.post_layernorm.weight": (12,),
        "model.vision_model.post_layernorm.bias": (12,),
        "model.connector.modality_projection.proj.weight": (32, 48),
        "model.text_model.embed_tokens.weight": (len(ids), 32),
        "model.text_model.norm.weight": (32,),
        "lm_head.weight": (len(ids), 32),
    }
    vision = {f"self_attn.{part}_proj": (12, 12) for part in ("q", "k", "v", "out")}
    vision |= {"layer_norm1": (12,), "layer_norm2": (12,), "mlp.fc1": (20, 12), "mlp.fc2": (12, 20)}
    text = {f"self_attn.{part}_proj": (rows, 32) for part, rows in zip("qkvo", (32, 16, 16, 32), strict=True)}
    text |= {"mlp.gate_proj": (48, 32), "mlp.up_proj": (48, 32), "mlp.down_proj": (32, 48)}
    text |= {"input_layernorm": (32,), "post_attention_layernorm": (32,)}
    for layer in range(2):
        for name, shape in vision.items():
            shapes[f"model.vision_model.encoder.layers.{layer}.{name}.weight"] = shape
            shapes[f"model.vision_model.encoder.layers.{layer}.{name}.bias"] = shape[:1]
        shapes |= {f"model.text_model.layers.{layer}.{name}.weight": shape for name, shape in text.items()}
    random = np.random.RandomState(seed)  # Its numbers are the same in every NumPy.
    weights = {
        name: (random.normal(0, 0.25, shape) + name.endswith(("norm.weight", "1.weight")) * (len(shape) == 1))
        for name, shape in shapes.items()
    }
    config = {
        "model_type": "idefics3",
        "image_token_id": ids["<image>"],
        "scale_factor": 2,
        "tie_word_embeddings": False,
        "vision_config": {"hidden_size": 12, "intermediate_size": 20, "num_hidden_layers": 2, "num_attention_heads": 2,
                          "image_size": 32, "patch_size": 4, "layer_norm_eps": 1e-6},
        "text_config": {"model_type": "llama", "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2,
                        "num_attention_heads": 4, "num_key_value_heads": 2, "rope_theta": 100.0, "rms_norm_eps": 1e-5,
                        "vocab_size": len(ids), "pad_token_id": 2},
        "pad_token_id": 2,
    }  # fmt: skip
    (folder := models / repository).mkdir(parents=True, exist_ok=True)
    save_file({name: x.astype(np.float32) for name, x in weights.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(json.dumps(vocabulary))
    return folder


def pictures():
    """A house, a boat and a traffic light, 512 pixels on a side."""
    scenes = [
        [("rectangle", (0, 340, 512, 512), "forestgreen"), ("ellipse", (400, 40, 470, 110), "gold"),
         ("rectangle", (130, 220, 330, 390), "wheat"), ("polygon", (110, 220, 230, 110, 350, 220), "firebrick"),
         ("rectangle", (210, 300, 255, 390), "saddlebrown"), ("rectangle", (150, 250, 190, 290), "steelblue")],
        [("rectangle", (0, 320, 512, 512), "navy"), ("polygon", (120, 330, 400, 330, 350, 390, 170, 390), "sienna"),
         ("polygon", (265, 90, 265, 315, 390, 315), "white"), ("polygon", (250, 130, 250, 315, 150, 315), "red")],
        [("rectangle", (245, 350, 267, 512), "dimgray"), ("rectangle", (195, 50, 317, 370), "black"),
         ("ellipse", (214, 70, 298, 154), "red"), ("ellipse", (214, 168, 298, 252), "orange"),
         ("ellipse", (214, 266, 298, 350), "limegreen")],
    ]  # fmt: skip
    for shapes in scenes:
        image = Image.new("RGB", (512, 512), "lightskyblue")
        for kind, points, colour in shapes:
            getattr(ImageDraw.Draw(image), kind)(points, fill=colour)
        yield image.filter(ImageFilter.BoxBlur(1))


def oblong_pictures():
    """The same pictures: wide, tall and nearly square."""
    return [image.resize(size) for image, size in zip(pictures(), [(701, 300), (233, 515), (640, 479)], strict=True)]
