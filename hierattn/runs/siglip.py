"""What a run with a SigLIP discriminator needs beyond its records: the model, and each image's vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hierattn.config.models import SIGLIP_BRANCH
from hierattn.config.schema import Data
from hierattn.data.datasets.sources import read_given
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.data.encoders.matcher import Matcher
from hierattn.data.records.folder import Records
from hierattn.data.records.prepare import has_ready_records
from hierattn.system.errors import UserError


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
