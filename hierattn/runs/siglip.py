"""What a run with a SigLIP discriminator needs beyond its records: the model, and each image's vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hierattn.config.schema import SIGLIP_BRANCH, Data
from hierattn.console import say
from hierattn.datasets.sources import read_given
from hierattn.datasets.stored_split import StoredSplit
from hierattn.encoders.matcher import Matcher, grid_has_vector, vector_in_grid
from hierattn.errors import UserError
from hierattn.records.batches import in_order, report_damaged_shards
from hierattn.records.folder import Records
from hierattn.records.prepare import has_ready_records


@dataclass(frozen=True)
class SiglipData:
    matcher: Matcher
    images: np.ndarray  # The training images' unit vectors, in the order of the records.


def photographs(data: Data, split: StoredSplit, images: Sequence[str]) -> list[Path]:
    """The file of each of a run's images."""
    if has_ready_records(data):
        raise UserError("SigLIP looks at the photographs, so name the data set itself with --root, not its records")
    paths = {photo.id: photo.path for photos in read_given(data).as_stored(split).splits.values() for photo in photos}
    if lacking := [image for image in images if not paths.get(image)]:
        raise UserError(f"SigLIP looks at the photographs, and that of {lacking[0]} is not in {data.root}")
    return [path for image in images if (path := paths[image])]


def join_siglip_vectors(
    records: Records, data: Data, split: StoredSplit, splits: Sequence[str] = ("train", "val")
) -> SiglipData:
    """Adds the vectors of the images in `splits` to the open records, as one more branch."""
    matcher, images = Matcher(data.precision), [image for name in splits for image in records.captions[name]]
    vectors = matcher.image_vectors(photographs(data, split, images))
    records.join(SIGLIP_BRANCH, images, vectors[:, None])
    return SiglipData(matcher, vectors[: len(records.captions["train"])])


def _join_from_grids(records: Records, splits: Sequence[str]) -> None:
    images, vectors = [], []
    with report_damaged_shards(records):
        for split in splits:
            for batch in in_order(records, split, ["global"], 64) if records.captions[split] else ():
                images += [image.decode() for image in batch["id"].numpy()]
                vectors.append(vector_in_grid(batch["global"].numpy()))
    records.join(SIGLIP_BRANCH, images, np.concatenate(vectors)[:, None])


def join_for_neighbours(records: Records, data: Data, split: StoredSplit, splits: Sequence[str]) -> bool:
    """Without the photographs or SigLIP's weights there is no copying or reranking, and the model still works."""
    if grid_has_vector(data.global_encoder) and not has_ready_records(data):
        _join_from_grids(records, splits)
        return True
    try:
        join_siglip_vectors(records, data, split, splits)
    except UserError as error:
        say(f"The model works alone, without similar photographs: {error}.")
        return False
    return True
