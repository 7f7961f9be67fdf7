"""Captions photographs greedily with the networks in this folder.

pip install openvino pillow && python caption.py PHOTO...
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]  # Importing this tool would report to Intel.
import openvino  # noqa: E402

HERE, END = Path(__file__).parent, 2
ABOUT = json.loads((HERE / "export.json").read_text(encoding="utf-8"))
# There is only one, since cores that are freed out of order leave the process with no stack for its signals.
CORE = openvino.Core()


def compiled(name: str) -> openvino.CompiledModel:
    """The precision is set as hierattn sets it. OpenVINO's own choice is float16 on ARM, which is too coarse."""
    is_exact = ABOUT["networks"][name]
    has_bfloat16 = "BF16" in CORE.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    precision = "bf16" if has_bfloat16 and not is_exact else "f32"
    settings = {"INFERENCE_PRECISION_HINT": precision, "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
    return CORE.compile_model(HERE / f"{name}.xml", "CPU", settings)


TOWER, LANGUAGE = map(compiled, ABOUT["networks"])


def caption(image: Image.Image) -> str:
    side = ABOUT["encoders"]["global"]["squeeze"]["size"]
    pixels = np.asarray(image.resize((side, side), Image.Resampling.LANCZOS), np.float32) / 127.5 - 1
    tokens = np.array([ABOUT["prompt"]], np.int32)  # The picture's regions go where the token is -1.
    regions = np.zeros((*tokens.shape, ABOUT["units"]), np.float32)
    regions[tokens < 0] = TOWER(pixels[None])[0][0]
    # The cache of keys and values may not be empty, so it begins with a place that no token sees.
    cache = np.zeros((2 * ABOUT["depth"], 1, ABOUT["key_heads"], 1, ABOUT["head_units"]), np.float32)
    text = b""
    for step in range(ABOUT["max_steps"]):
        count, cached = tokens.shape[1], cache.shape[3]
        places = np.arange(count, dtype=np.int32)[None] + cached - 1
        sees = np.tri(count, cached + count, cached, np.float32)[None]
        sees[..., 0] = 0
        logits, _, new = LANGUAGE([tokens, regions, places, sees, np.array([count - 1], np.int32), *cache]).to_tuple()
        logits[0, ABOUT["banned"]] = -np.inf
        allowed = ABOUT["first_tokens"] if step == 0 and ABOUT["first_tokens"] else np.arange(logits.shape[1])
        token = allowed[logits[0, allowed].argmax()]
        text += bytes.fromhex(ABOUT["pieces"][token])
        if token == END or (ABOUT["one_sentence"] and text.endswith(b".")):
            break
        tokens, regions, cache = np.array([[token]], np.int32), regions[:, :1], np.concatenate([cache, new], 3)
    return text.decode(errors="ignore").strip()


if __name__ == "__main__":
    for path in sys.argv[1:]:
        print(path, caption(ImageOps.exif_transpose(Image.open(path)).convert("RGB")), sep="\t")
