"""What a run with a SigLIP discriminator needs beyond its records: the model, and each image's vector."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hierattn.config.models import SIGLIP_BRANCH
from hierattn.config.schema import Data
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.data.encoders.matcher import Matcher
from hierattn.data.records.folder import Records
from hierattn.runs.photographs import photographs


@dataclass(frozen=True)
class SiglipData:
    matcher: Matcher
    images: np.ndarray  # The training images' unit vectors, in the order of the records.


def join_siglip_vectors(
    records: Records, data: Data, split: StoredSplit, splits: Sequence[str] = ("train", "val")
) -> SiglipData:
    """Adds the vectors of the images in `splits` to the open records, as one more branch."""
    matcher, images = Matcher(data.precision), [image for name in splits for image in records.captions[name]]
    vectors = matcher.image_vectors(photographs(data, split, images))
    records.join(SIGLIP_BRANCH, images, vectors[:, None])
    return SiglipData(matcher, vectors[: len(records.captions["train"])])
