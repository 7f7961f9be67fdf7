"""SigLIP's vector of each picture, by which its neighbours are found."""

from collections.abc import Sequence

import numpy as np

from hierattn.config.encoders import EncoderSettings, GridEncoder
from hierattn.config.models import SIGLIP_BRANCH
from hierattn.config.schema import Data
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.data.records.folder import Records
from hierattn.system.console import say
from hierattn.system.errors import UserError


def grid_has_vector(spec: EncoderSettings) -> bool:
    """True if `vector_in_grid` can stand in for a second pass of SigLIP over the picture."""
    return isinstance(spec, GridEncoder) and spec.kind == "siglip" and not spec.weights


def vector_in_grid(features: np.ndarray) -> np.ndarray:
    """The picture's unit vector, from the `siglip` encoder's `[..., regions, width]`.

    The second half of each region is that vector, standardised. So this lacks only its mean, which is close to zero.
    """
    vector = features[..., 0, features.shape[-1] // 2 :].astype(np.float32)
    return vector / np.linalg.norm(vector, axis=-1, keepdims=True)


def _join_from_grids(records: Records, splits: Sequence[str]) -> None:
    from hierattn.data.records.batches import in_order, report_damaged_shards

    images, vectors = [], []
    with report_damaged_shards(records):
        for split in splits:
            for batch in in_order(records, split, ["global"], 64) if records.captions[split] else ():
                images += [image.decode() for image in batch["id"].numpy()]
                vectors.append(vector_in_grid(batch["global"].numpy()))
    records.join(SIGLIP_BRANCH, images, np.concatenate(vectors)[:, None])


def join_for_neighbours(records: Records, data: Data, split: StoredSplit, splits: Sequence[str]) -> bool:
    """Without the photographs or SigLIP's weights there is no copying or reranking, and the model still works."""
    from hierattn.data.records.prepare import has_ready_records
    from hierattn.runs.siglip import join_siglip_vectors

    if grid_has_vector(data.global_encoder) and not has_ready_records(data):
        _join_from_grids(records, splits)
        return True
    try:
        join_siglip_vectors(records, data, split, splits)
    except UserError as error:
        say(f"The model works alone, without similar photographs: {error}.")
        return False
    return True
