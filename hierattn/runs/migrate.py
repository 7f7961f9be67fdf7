"""Turns what earlier releases stored into today's form, as it is read. No other module knows an older format.

Version 1 of run.json and detector.json was written by fd1f591, and with more keys by 1dafe1d. Version 2, of 46a0232,
states every setting, names a pretrained model by its preset, and has a split.json beside it. Version 3 states only the
settings that apply, and says with settings what an upgraded run needs.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hierattn.config.models import BRANCHES
from hierattn.config.schema import Data
from hierattn.config.trees import merge, section
from hierattn.data.datasets.held_out import draw_by_id
from hierattn.data.datasets.sources import read_given
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.data.records.folder import Records
from hierattn.system.errors import UserError

#: The version of run.json and detector.json.
FORMAT_VERSION = 3
#: In version 1, the name `smolvlm` meant this model, and a run with no prompt had this one.
SMOLVLM, SMOLVLM_PROMPT = "smolvlm-256m", "Write a short caption for this image."


def upgrade(description: dict[str, Any]) -> dict[str, Any]:
    """The content of a run.json or a detector.json, in today's version."""
    if description["format_version"] == 1:
        description = _from_version_1(description)
    return _from_version_2(description) if description["format_version"] == 2 else description


def _from_version_2(description: dict[str, Any]) -> dict[str, Any]:
    """Our experiments and readers have changed since, so the run must not be held to what they give today."""
    config, began_in_version_1 = description["config"] | {"keep_stored": True}, bool(description.get("upgraded"))
    if began_in_version_1 and "detector" not in config:  # It goes on giving the captions that it was scored on.
        config = merge(config, {"decoding": {"tidy": False}})
    return description | {"format_version": 3, "stores_split": not began_in_version_1, "config": config}


def _from_version_1(description: dict[str, Any]) -> dict[str, Any]:
    # fd1f591 lacked these keys, and behaved as these values say.
    config = merge({"data": {f"{branch}_encoder": {"preprocessing": 1} for branch in BRANCHES}}, description["config"])
    added: dict[str, Any] = {"normalization": "caffe"}
    if "detector" not in config:
        config, added = merge({"evaluation": {"default_phase": "last"}}, config), {}
    model = section(config, "model")
    if model.get("kind") == "smolvlm" and model.get("prompt") is None:
        model["prompt"] = SMOLVLM_PROMPT
    for named in (model, section(section(config, "data"), "global_encoder")):
        if named.get("kind") == "smolvlm":
            named["kind"] = SMOLVLM
    return added | description | {"format_version": 2, "upgraded": True, "config": config}


def recover_split(data: Data, records: Records | None, test_count: int | None = None) -> StoredSplit:
    """The split of a run that stored none. Its records have it, and the data set says what each image's content is.

    If the records are gone, the split is drawn again from the images' ids, which is how version 1 drew it. With the
    run's own `test_count`, images that were added since then cannot move a training image into the other splits.
    """
    try:
        given = read_given(data).splits
    except UserError:
        given = {}
    if records is None:
        return StoredSplit.of(draw_by_id(given, data, test_count) if given else {})
    contents = {photo.id: photo.content for photos in given.values() for photo in photos}
    images = StoredSplit.of(records.photos()).images
    return StoredSplit([image._replace(content=contents.get(image.id)) for image in images])


def looks_damaged(path: Path, arrays: Mapping[str, np.ndarray]) -> bool:
    """The files of fd1f591 have no checksum. A model's matrices begin at random, so 32 zeros in a row are damage."""
    if path.stem not in ("captioner", "discriminator"):
        return False
    matrices = (array.reshape(-1) for array in arrays.values() if array.ndim > 1)
    return not all(values[: values.size // 32 * 32].reshape(-1, 32).any(1).all() for values in matrices)
