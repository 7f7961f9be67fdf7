"""The files of a run's images, for what looks at the photographs and not only at their features."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hierattn.config.schema import Data
from hierattn.data.datasets.sources import read_given
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.data.records.prepare import has_ready_records
from hierattn.system.errors import UserError


def photographs(data: Data, split: StoredSplit, images: Sequence[str]) -> list[Path]:
    """The file of each of a run's images."""
    if has_ready_records(data):
        raise UserError("this needs the photographs, so name the data set itself with --root, not its records")
    paths = {photo.id: photo.path for photos in read_given(data).as_stored(split).splits.values() for photo in photos}
    if lacking := [image for image in images if not paths.get(image)]:
        raise UserError(f"this needs the photographs, and that of {lacking[0]} is not in {data.root}")
    return [path for image in images if (path := paths[image])]


class ImagePaths(Sequence[Path]):
    """They are looked for when one is first asked for, since a run on records alone has none."""

    def __init__(self, data: Data, split: StoredSplit, images: Sequence[str]) -> None:
        self._find, self._count = functools.cache(lambda: photographs(data, split, images)), len(images)

    def __getitem__(self, number: Any) -> Any:
        return self._find()[number]

    def __len__(self) -> int:
        return self._count
