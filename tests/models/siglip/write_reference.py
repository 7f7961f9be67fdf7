"""Writes reference.safetensors, with the outputs of transformers. It needs torch, transformers and sentencepiece."""

import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

TEXTS = [
    "A red circle.",
    "Two dogs, and a black-and-white cat's toy </s> on   the sofa!",
    "Ein Café in 東京 costs $3.50/cup 🙂",
    "",
    "very " * 80 + "long",
]


def pixels(size):
    return np.sin(np.arange(size**2 * 3) * 0.37).reshape(size, size, 3).astype(np.float32)


def main():
    import torch
    import transformers

    sys.path.insert(0, str(Path(__file__).parents[2]))
    import tiny_siglip

    sizes = {"hidden_size": tiny_siglip.WIDTH, "intermediate_size": tiny_siglip.INNER}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2}
    words = len(tiny_siglip.tokenizer()["model"]["vocab"])
    text = sizes | {"vocab_size": words, "max_position_embeddings": tiny_siglip.LENGTH}
    config = transformers.SiglipConfig(text_config=text, vision_config=sizes | {"image_size": 16, "patch_size": 4})
    tiny = transformers.SiglipModel(config).eval()
    tiny.load_state_dict({name: torch.tensor(x) for name, x in tiny_siglip.weights().items()})
    real = transformers.SiglipModel.from_pretrained(tiny_siglip.NAME).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_siglip.NAME)
    # transformers would read the markup as its token. We read it as text, which is what is left without it.
    real_ids = tokenizer([x.replace("</s>", "s") for x in TEXTS], padding="max_length", truncation=True)["input_ids"]
    tiny_ids = np.random.RandomState(0).randint(1, words, (5, tiny_siglip.LENGTH))
    found = {}
    for name, model, ids, size in (("tiny", tiny, tiny_ids, 16), ("real", real, np.array(real_ids), 224)):
        with torch.no_grad():
            output = model(input_ids=torch.tensor(ids), pixel_values=torch.tensor(pixels(size)).permute(2, 0, 1)[None])
        arrays = {"text": output.text_embeds, "image": output.image_embeds, "logits": output.logits_per_image}
        found |= {
            f"{name}/ids": ids.astype(np.int32),
            **{f"{name}/{key}": x.numpy().copy() for key, x in arrays.items()},
        }
    save_file(found, Path(__file__).with_name("reference.safetensors"))


if __name__ == "__main__":
    main()
