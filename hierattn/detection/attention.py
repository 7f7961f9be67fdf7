"""A captioner's local attention, against the true boxes of its images."""

import numpy as np

from hierattn.data.batches import in_order, naming_damage
from hierattn.data.records import Records
from hierattn.detection.boxes import BoxData
from hierattn.errors import UserError
from hierattn.metrics import grounding
from hierattn.runs.run import Run
from hierattn.serving.decoder import Decoder, by_word
from hierattn.vision.images import load_image


def score_attention(
    run: Run, decoder: Decoder, records: Records, data: BoxData, split: str, seed: int
) -> dict[str, float]:
    """Over the split's images that the box file lists."""
    boxed, judged = {image.id: image for image in data.splits[split]}, []
    with naming_damage(records):
        batches = in_order(records, split, decoder.branches, run.config.evaluation.batch_size, pictures=True)
        for number, batch in enumerate(batches):
            outputs = decoder(batch, (seed, number))
            for name, boxes, output in zip(batch["id"].numpy(), batch["local/boxes"].numpy(), outputs, strict=True):
                if "local_attention" not in output or not len(boxes):
                    raise UserError(f"--boxes needs a captioner that attends to boxes, and {run.folder} does not")
                if (image := boxed.get(name.decode())) is None:
                    continue
                size = np.tile(load_image(image.path).shape[1::-1], 2)
                truth: dict[str, list[list[float]]] = {category: [] for category in data.categories.values()}
                for annotation in image.annotations:
                    x, y, width, height = annotation["bbox"]
                    truth[data.categories[annotation["category_id"]]].append([x, y, x + width, y + height])
                words, attention = by_word(run.vocabulary, output)
                weights = attention["local_attention"]
                scaled = {category: np.reshape(found, [-1, 4]) / size for category, found in truth.items()}
                judged += grounding.judge(words, weights, boxes[: weights.shape[1]], scaled)
    return grounding.summarize(judged)
