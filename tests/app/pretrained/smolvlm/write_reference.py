"""Stores transformers' outputs, for test_parity.py. Run it where PyTorch and transformers are installed:

PYTHONPATH=tests python tests/models/smolvlm/write_reference.py [tiny] [real] [real_500m] [tiled]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import tiny_smolvlm
import torch
import transformers
from safetensors.numpy import load_file, save_file

PROMPT = "Write a short caption for this image."


def outputs(model, pixels, ids, end, banned, stride):
    inputs = {"input_ids": ids, "pixel_values": pixels}
    found = model.generate(
        **inputs, do_sample=False, max_new_tokens=12, eos_token_id=end, suppress_tokens=banned, output_logits=True,
        return_dict_in_generate=True,
    )  # fmt: skip
    return {
        "pixels": pixels[0, 0].permute(1, 2, 0),
        "prompt": ids[0],
        "features": model(**inputs).image_hidden_states[0].flatten(0, -2)[:, ::stride],
        "tokens": found.sequences[0, ids.shape[1] :],
        "logits": torch.cat(found.logits)[:, 3 :: stride**2],
    }


def tiny():
    folder = tiny_smolvlm.write(Path(tempfile.mkdtemp()))
    model = transformers.Idefics3ForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    image = f"<fake_token_around_image><global-img>{'<image>' * 16}<fake_token_around_image>"
    ids = tokenizer(f"<|im_start|>User:{image}{PROMPT}<end_of_utterance>\nAssistant:", return_tensors="pt").input_ids
    *banned, end = tokenizer.convert_tokens_to_ids(tiny_smolvlm.SPECIAL)
    for picture in tiny_smolvlm.pictures():
        pixels = torch.tensor(np.asarray(picture)[::16, ::16] / 127.5 - 1).float().permute(2, 0, 1)[None, None]
        yield outputs(model, pixels, ids, end, banned, 1)


def real(name=tiny_smolvlm.SMALLER):
    model = transformers.Idefics3ForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
    processor = transformers.AutoProcessor.from_pretrained(name, do_image_splitting=False, size={"longest_edge": 512})
    message = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]}
    text = processor.apply_chat_template([message], add_generation_prompt=True)
    end = processor.tokenizer.convert_tokens_to_ids("<end_of_utterance>")
    for picture in tiny_smolvlm.pictures():
        inputs = processor(text=text, images=[picture], return_tensors="pt")
        yield outputs(model, inputs.pixel_values, inputs.input_ids, end, None, 13)


def real_500m():
    return real(tiny_smolvlm.NAME)


def tiled():
    """The tiny model behind the processor's own tiling, and the published processor's prompt and pixels."""
    folder = tiny_smolvlm.write(Path(tempfile.mkdtemp()), tiles=True)
    model = transformers.Idefics3ForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
    cutter = transformers.Idefics3ImageProcessorPil(image_mean=0.5, image_std=0.5, **sizes)
    processor = transformers.Idefics3Processor(cutter, tokenizer, image_seq_len=16)
    published = transformers.AutoProcessor.from_pretrained(tiny_smolvlm.SMALLER, backend="pil")
    *banned, end = tokenizer.convert_tokens_to_ids(tiny_smolvlm.TILES + tiny_smolvlm.SPECIAL)
    text = f"<|im_start|>User:<image>{PROMPT}<end_of_utterance>\nAssistant:"
    for picture in tiny_smolvlm.oblong_pictures():
        inputs = processor(text=text, images=[picture], return_tensors="pt")
        found = outputs(model, inputs.pixel_values, inputs.input_ids, end, banned, 1)
        large = published(text=text, images=[picture], return_tensors="pt")
        yield {
            "prompt": found["prompt"],
            "tokens": found["tokens"],
            "published_prompt": large.input_ids[0],
            "published_tiles": large.pixel_values[0].permute(0, 2, 3, 1)[:, ::73, ::73],
        }


if __name__ == "__main__":
    path, sources = (
        Path(__file__).with_name("reference.safetensors"),
        sys.argv[1:] or ["tiny", "real", "real_500m", "tiled"],
    )
    with torch.no_grad():
        stored = {
            f"{source.__name__}/{number}/{name}": np.ascontiguousarray(x[::37, ::37] if name == "pixels" else x)
            for source in (globals()[name] for name in sources)
            for number, found in enumerate(source())
            for name, x in found.items()
        }
    versions = {"transformers": transformers.__version__, "torch": str(torch.__version__)}
    save_file((load_file(path) if path.exists() else {}) | stored, path, versions)
