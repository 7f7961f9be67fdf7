"""Gathers what hallucination and image-text scores need: a data set's labels, and SigLIP's view of its photographs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from hierattn.config.schema import Data
from hierattn.data.datasets.boxes import BoxData, box_files, read_boxes
from hierattn.data.datasets.sources import read_given
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.data.encoders.matcher import Matcher
from hierattn.data.records.prepare import has_ready_records
from hierattn.metrics.evidence import Evidence, Labels, Pictures
from hierattn.runs.photographs import photographs
from hierattn.system.console import say
from hierattn.system.errors import UserError


def labels_of(boxes: BoxData, split: str) -> Labels:
    by_image = {x.id: {boxes.categories[box["category_id"]] for box in x.annotations} for x in boxes.splits[split]}
    return Labels(list(boxes.categories.values()), by_image)


def pictures_of(paths: Mapping[str, Path]) -> Pictures:
    matcher = Matcher()
    vectors = matcher.image_vectors(list(paths.values()))
    return Pictures(dict(zip(paths, vectors, strict=True)), matcher.cached_text_vectors)


def find_boxes(data: Data, stored: StoredSplit, split: str, named: str | None = None) -> BoxData | None:
    """The boxes in the file that the user has `named`, or else those that lie with the data set, if it has any."""
    if named:
        return read_boxes(data, read_given(data).as_stored(stored), named, split)
    try:
        if not has_ready_records(data) and box_files(data):
            return read_boxes(data, read_given(data).as_stored(stored), None, split)
    except UserError as error:  # The other scores need neither the photographs nor the boxes.
        say(f"CHAIR is left out: {error}")
    return None


def gather_evidence(
    data: Data, stored: StoredSplit, split: str, images: Sequence[str], boxes: BoxData | None, siglip: bool
) -> Evidence:
    pictures = pictures_of(dict(zip(images, photographs(data, stored, images), strict=True))) if siglip else None
    return Evidence(labels_of(boxes, split) if boxes else None, pictures)
