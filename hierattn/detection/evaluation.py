"""Average precision by pycocotools, and pictures of detections."""

import contextlib
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from hierattn.data.datasets.boxes import BoxedImage
from hierattn.data.images.pixels import load_image, shrink
from hierattn.models.base import Tensors
from hierattn.plots.attention import detections
from hierattn.system.console import progress, say
from hierattn.system.errors import UserError

PICTURES = 4


def evaluate(
    detect: Callable[[tf.Tensor], Tensors], images: Sequence[BoxedImage], categories: Mapping[int, str]
) -> tuple[dict[str, Any], Figure]:
    """`ap`, `ap50` and `ap50_by_class`, from 0 to 1, and the first few images with their boxes."""
    truth, found = [], []
    shown: list[tuple[np.ndarray, np.ndarray, list[str]]] = []
    with progress("detect", len(images), unit="image", shown=len(images) > 500) as bar:
        for number, image in enumerate(images):
            bar.update()
            try:
                pixels = load_image(image.path)
            except UserError as error:
                say(f"Skipped {error}")
                continue
            output = {name: x.numpy() for name, x in detect(tf.constant(pixels)).items()}
            truth += [annotation | {"image_id": number} for annotation in image.annotations]
            corners = output["boxes"] * np.tile(pixels.shape[1::-1], 2)
            for box, score, label in zip(corners, output["scores"], output["labels"], strict=True):
                if score > 0:
                    found.append(
                        {
                            "image_id": number,
                            "category_id": int(label),
                            "score": float(score),
                            "bbox": [*box[:2], *box[2:] - box[:2]],
                        }
                    )
            if len(shown) < PICTURES:
                sure = output["scores"] > 0.3
                names = [
                    f"{categories[label]} {score:.2f}"
                    for label, score in zip(output["labels"][sure], output["scores"][sure], strict=True)
                ]
                shown.append((shrink(pixels, 480), output["boxes"][sure], names))
    return average_precision(truth, found, len(images), categories), detections(shown)


def average_precision(
    truth: list[dict], found: list[dict], images: int, categories: Mapping[int, str]
) -> dict[str, Any]:
    """A class that has no true box has no score."""

    def index(annotations: list[dict]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": [{"id": number} for number in range(images)],
            "categories": [{"id": category} for category in categories],
            "annotations": [
                {"iscrowd": 0, **a, "id": n, "area": a["bbox"][2] * a["bbox"][3]} for n, a in enumerate(annotations, 1)
            ],
        }
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(index(truth), index(found), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    by_class = {}
    at_50 = scorer.eval["precision"][0, :, :, 0, -1].mean(0)  # Its axes are IoU, recall, class, area and box limit.
    for category, score in zip(scorer.params.catIds, at_50, strict=True):
        name = categories[category]
        if score >= 0:
            by_class[name if list(categories.values()).count(name) == 1 else f"{name} ({category})"] = float(score)
    ap, ap50 = (max(float(x), 0.0) for x in scorer.stats[:2])
    return {"ap": ap, "ap50": ap50, "ap50_by_class": by_class}
