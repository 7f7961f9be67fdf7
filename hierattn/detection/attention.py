"""A captioner's local attention, against the true boxes of its images."""

import numpy as np

from hierattn.data.datasets.boxes import BoxData
from hierattn.data.images.pixels import load_image
from hierattn.metrics import grounding
from hierattn.plots.views import by_word
from hierattn.system.errors import UserError
from hierattn.training.evaluation import CaptionedSplit


def score_attention(captioned: CaptionedSplit, data: BoxData) -> dict[str, float]:
    """Scores the attention on those of the split's images that the box file lists."""
    judged = []
    for image in data.splits[captioned.split]:
        if (output := captioned.details.get(image.id)) is None:
            continue
        if "local_attention" not in output or not len(output["boxes"]):
            raise UserError(f"--boxes needs a captioner that attends to boxes, and {captioned.run.folder} does not")
        size = np.tile(load_image(image.path).shape[1::-1], 2)
        truth: dict[str, list[list[float]]] = {category: [] for category in data.categories.values()}
        for annotation in image.annotations:
            x, y, width, height = annotation["bbox"]
            truth[data.categories[annotation["category_id"]]].append([x, y, x + width, y + height])
        words, attention = by_word(captioned.run.vocabulary, output)
        weights = attention["local_attention"]
        scaled = {category: np.reshape(found, [-1, 4]) / size for category, found in truth.items()}
        judged += grounding.judge(words, weights, output["boxes"][: weights.shape[1]], scaled)
    return grounding.summarize(judged)
