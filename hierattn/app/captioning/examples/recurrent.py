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

HERE, START, END = Path(__file__).parent, 1, 2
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


NETWORKS = {name: compiled(name) for name in ABOUT["networks"]}


def regions_of(image: Image.Image, branch: str) -> np.ndarray:
    squeeze = ABOUT["encoders"][branch]["squeeze"]
    small = image.resize((squeeze["size"],) * 2, Image.Resampling[squeeze["resampling"].upper()])
    pixels = (np.asarray(small) / 255 - squeeze["mean"]) / squeeze["deviation"]
    return NETWORKS[branch](pixels[None].astype(np.float32))[ABOUT["encoders"][branch]["outputs"].index("features")]


def caption(image: Image.Image) -> str:
    found = NETWORKS["memory"]([regions_of(image, branch) for branch in ABOUT["encoders"]]).to_tuple()
    memory, state = found[: ABOUT["memory"]], [x[:, None] for x in found[ABOUT["memory"] :]]
    words = [START]
    while words[-1] != END and len(words) <= ABOUT["max_steps"]:
        logits, *rest = NETWORKS["step"]([np.array([words[-1:]], np.int32), *memory, *state]).to_tuple()
        state, logits[..., ABOUT["banned"]] = rest[: len(state)], -np.inf
        words.append(int(logits.argmax()))
    return b"".join(bytes.fromhex(ABOUT["pieces"][word]) for word in words).decode().strip()


if __name__ == "__main__":
    for path in sys.argv[1:]:
        print(path, caption(ImageOps.exif_transpose(Image.open(path)).convert("RGB")), sep="\t")
