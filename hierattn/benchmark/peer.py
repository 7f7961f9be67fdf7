"""The same work in timm, transformers and Optimum. Another Python runs this file, so it imports nothing of ours.

Its arguments are the case, a folder of photographs, the prompt, the most tokens, and the precisions to try.
"""

import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
Work = Callable[[list[Path], int], Any]


def extraction(kind: str, dtype: Any) -> Work:
    if kind == "resnet50":
        import timm

        model, size = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0, global_pool=""), 224
    else:
        import transformers

        if kind == "detr":
            model, size = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50"), 384
        else:
            model, size = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small"), 196
    model = model.eval().to(dtype=dtype, memory_format=torch.channels_last)
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255

    def load(path: Path) -> np.ndarray:
        image = Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BILINEAR)
        return (np.asarray(image) - mean) / deviation

    def work(paths: list[Path], batch: int) -> None:
        with ThreadPoolExecutor(2) as pool:
            pictures = pool.map(load, paths)
            for group in zip(*[pictures] * batch, strict=False):
                model(torch.from_numpy(np.stack(group)).permute(0, 3, 1, 2).to(dtype))

    return work


def load_smolvlm(case: str, precision: str) -> Any:
    if case == "optimum":
        from optimum.intel import OVModelForVisualCausalLM

        return OVModelForVisualCausalLM.from_pretrained(SMOLVLM, export=True, load_in_8bit=precision == "8")
    import transformers

    return transformers.Idefics3ForConditionalGeneration.from_pretrained(SMOLVLM, dtype=getattr(torch, precision))


def captioning(model: Any, prompt: str, tokens: int, dtype: Any) -> Work:
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(
        SMOLVLM, do_image_splitting=False, size={"longest_edge": 512}
    )
    message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
    text = processor.apply_chat_template([message], add_generation_prompt=True)

    def work(paths: list[Path], batch: int) -> None:
        for start in range(0, len(paths), batch):
            images = [[Image.open(path).convert("RGB")] for path in paths[start : start + batch]]
            inputs = processor(text=[text] * len(images), images=images, return_tensors="pt").to(dtype)
            processor.batch_decode(model.generate(**inputs, do_sample=False, max_new_tokens=tokens))

    return work


def best_rate(case: str, paths: list[Path], prompt: str, tokens: int, precisions: list[str]) -> float | None:
    rates = []
    for precision in precisions:
        dtype = torch.float32 if case == "optimum" else getattr(torch, precision)
        if is_extraction := case.startswith("extract_"):
            work = extraction(case.removeprefix("extract_"), dtype)
        else:
            work = captioning(load_smolvlm(case, precision), prompt, tokens, dtype)
        if case == "first_caption":  # The caller times this whole process.
            work(paths[:1], 1)
            return None
        for batch in (2, 8) if is_extraction else (16,):
            work(paths[: batch if is_extraction else 1], batch)
            began = time.perf_counter()
            work(paths, batch)
            rates.append(len(paths) / (time.perf_counter() - began))
    return max(rates)


if __name__ == "__main__":
    case, folder, prompt, tokens, *precisions = sys.argv[1:]
    with torch.no_grad() if case == "optimum" else torch.inference_mode():  # Optimum traces the model.
        print(json.dumps(best_rate(case, sorted(Path(folder).iterdir()), prompt, int(tokens), precisions)))
