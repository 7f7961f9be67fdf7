"""Photographs to `Example`s, with each branch's features from its encoder or from imported files."""

from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hierattn.config.encoders import ImportedFeatures
from hierattn.config.schema import Data
from hierattn.data.datasets.photo import Photo
from hierattn.data.encoders.extractor import Extracted, Extractor
from hierattn.data.encoders.identity import identities
from hierattn.data.images.pixels import load_image, thumbnail
from hierattn.data.records.imported import FeatureFiles
from hierattn.data.records.writing import Example, read_branch
from hierattn.system.console import say
from hierattn.system.errors import UserError


class ExampleMaker:
    def __init__(self, data: Data) -> None:
        self.data, self.has_warned = data, False
        self.encoders = identities(data)
        self.extractors: dict[tuple[str, ...], Extractor] = {}
        self.imported = {}
        for branch, spec in data.encoders.items():
            if isinstance(spec, ImportedFeatures):
                if spec.features is None:
                    raise UserError(f"data.{branch}_encoder.features must name the TSV file or the folder to import")
                self.imported[branch] = FeatureFiles(Path(spec.features))
        self.encoded = [branch for branch in data.encoders if branch not in self.imported]
        if not data.encoders:
            raise UserError("data.global_encoder and data.local_encoder cannot both be none")

    def extractor(self, copied: Collection[str]) -> Extractor | None:
        branches = tuple(branch for branch in self.encoded if branch not in copied)
        if branches and branches not in self.extractors:
            self.extractors[branches] = Extractor.for_data(self.data, branches)
        return self.extractors.get(branches)

    def sources(self, photos: Sequence[Photo]) -> dict[str, list[Any]]:
        """For each id, all that its record is made from, the encoders aside."""
        for store in self.imported.values():
            if not any(map(store.digest, photos)):
                raise UserError(
                    f"no features in {store.location} match a captioned image: they have the id "
                    f"{next(iter(store.places))}, and the captions {photos[0].id}"
                )
        sources: dict[str, list[Any]] = {}
        for photo in photos:
            pixels = (photo.content or "unreadable") if photo.path else None
            sources[photo.id] = [photo.id, photo.captions, pixels, *(x.digest(photo) for x in self.imported.values())]
            if "local" in self.imported:
                sources[photo.id].append(self.data.objects)
        return sources

    def bytes_per_image(self, photos: Sequence[Photo], copied: Collection[str]) -> int:
        samples = [self._imported(photo, None) for photo in photos[:8]]
        sizes = [sum(2 * x.size for x in sample.values()) for sample in samples if not isinstance(sample, UserError)]
        extractor = self.extractor(copied)
        return int(np.mean(sizes or [0])) + (extractor.bytes_per_image if extractor else 0)

    def examples(
        self, photos: Sequence[Photo], thumbnails: bool, copied: Mapping[str, Path]
    ) -> Iterator[Example | UserError]:
        """One result for each photograph, in order. `copied` names shards that hold a branch of them all."""
        extractor = self.extractor(copied)
        # The pixels make only a thumbnail, unless imported boxes need the picture's own size.
        shown = extractor.enough if extractor and not self.imported else None
        extracted = extractor.stream((Path(x.path or x.name) for x in photos), shown) if extractor else None
        for photo, *copies in zip(photos, *(read_branch(path, branch) for branch, path in copied.items()), strict=True):
            result = next(extracted) if extracted else self._picture(photo, thumbnails)
            if isinstance(result, UserError):
                yield result
                continue
            imported = self._imported(photo, result.pixels if result else None)
            if isinstance(imported, UserError):
                yield imported
                continue
            picture = thumbnail(result.pixels) if thumbnails and result else None
            fields = ChainMap(result.regions if result else {}, imported, *copies)
            yield Example(photo.id, photo.captions, **fields, thumbnail=picture)

    def _picture(self, photo: Photo, wanted: bool) -> Extracted | UserError | None:
        try:
            return Extracted(load_image(photo.path), {}) if wanted and photo.path else None
        except UserError as error:
            return error

    def _imported(self, photo: Photo, pixels: np.ndarray | None) -> dict[str, Any] | UserError:
        fields = {}
        for branch, store in self.imported.items():
            try:
                features, boxes, size = store.load(photo)
            except UserError as error:
                return error
            kept = self.data.objects if branch == "local" else None
            if kept and len(features) > kept and not self.has_warned:
                self.has_warned = True
                say(
                    f"Imported rows are cut to their first {kept} boxes, and {photo.id} has {len(features)}; "
                    f"--set data.local_encoder.objects={min(len(features), 100)} keeps more."
                )
            fields[f"{branch}_features"] = features[:kept]
            size = size or (None if pixels is None else (pixels.shape[1], pixels.shape[0]))
            if branch == "local" and boxes is not None and size:
                fields["boxes"] = (boxes[:kept] / np.tile(size, 2)).clip(0, 1)
        return fields
