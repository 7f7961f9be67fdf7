"""Runs pictures through a data set's encoders, while the next ones are decoded."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hierattn.config.encoders import CaptionersEncoder, EncoderSettings
from hierattn.config.models import BRANCHES
from hierattn.config.schema import Data
from hierattn.config.trees import is_outside
from hierattn.data.encoders.cache import FeatureCache
from hierattn.data.encoders.identity import identities
from hierattn.data.encoders.runners import Runner, open_runner
from hierattn.data.encoders.settings import precision_of, runs_on_engine, specs
from hierattn.data.images.identity import pixel_digest
from hierattn.data.images.pixels import Picture, load_image, name_of, pixel_count, shrink
from hierattn.system import files
from hierattn.system.errors import TooLarge, UserError
from hierattn.system.runtime import import_tensorflow_quietly, uses_gpu

if TYPE_CHECKING:
    from hierattn.models.encoder import Encoder

#: Pictures that go through an encoder together. A GPU, or an encoder that does little work, takes twice as many.
BATCH = 8
#: Decoded pixels that may wait for the networks. A larger picture is read alone.
READ_AHEAD_BYTES = 128 << 20


@dataclass(frozen=True)
class Extracted:
    pixels: np.ndarray
    regions: dict[str, Any]  # The feature and box fields of a records.Example.
    digest: str = ""  # That of the pixels which the encoders saw.


@dataclass(frozen=True)
class DecodedPicture:
    pixels: np.ndarray
    digest: str
    is_file: bool  # Only the features of files are kept, and not those of uploads or arrays.
    cached: dict[str, dict[str, np.ndarray]]  # For each branch that the cache has, its fields.
    inputs: dict[str, Any]  # For each other branch, its network's input.


def _status_of(source: Picture) -> list[int]:
    """It is empty for a picture that is not a file."""
    with contextlib.suppress(OSError, ValueError):  # Loading the picture will name the fault.
        if isinstance(source, str | Path) and os.path.isfile(source):
            return files.status_of(Path(source))
    return []


def _runner(spec: EncoderSettings, identity: dict[str, Any], precision: str, batch_size: int) -> Runner:
    def build(precision: str) -> "Encoder":
        import_tensorflow_quietly()
        from hierattn.data.encoders.build import build_encoder
        from hierattn.models.precision import Precision

        return build_encoder(spec, Precision.named(precision))

    return open_runner(identity, precision_of(spec, precision), build, runs_on_engine(spec, precision), batch_size)


class Extractor:
    def __init__(
        self, runners: Mapping[str, Runner], batch_size: int = BATCH, caches: Mapping[str, FeatureCache] | None = None
    ) -> None:
        """`runners` has one for each branch."""
        self.runners, self.batch_size, self.caches = dict(runners), batch_size, dict(caches or {})
        self.bytes_per_image = sum(2 * int(np.prod(runner.feature_shape)) for runner in self.runners.values())
        sides = [runner.enough for runner in self.runners.values()]
        self.enough = None if None in sides else max(filter(None, sides), default=None)

    @classmethod
    def for_data(cls, data: Data, branches: Collection[str] = BRANCHES) -> "Extractor":
        is_small = all(spec.kind == "toy" for spec in data.encoders.values())
        size, found = 2 * BATCH if is_small or uses_gpu() else BATCH, identities(data, branches)
        if isinstance(data.global_encoder, CaptionersEncoder):  # Its inputs are large, so it takes only a few at once.
            size = BATCH // 2
        runners = {name: _runner(x, found[name], data.precision, size) for name, x in specs(data, branches).items()}
        # Outside code may change in a file that its identity does not cover, so its features are not kept.
        kept = [branch for branch, spec in specs(data, branches).items() if not (is_small or is_outside(spec.kind))]
        return cls(runners, size, {branch: FeatureCache(found[branch]) for branch in kept})

    def beside(self, other: "Extractor") -> "Extractor":
        """Both extractors' branches, from one reading of each picture. This one decides how large it is read."""
        both = Extractor(self.runners | other.runners, self.batch_size, self.caches | other.caches)
        both.enough = self.enough
        return both

    def _decode(self, source: Picture, shown: int | None) -> DecodedPicture | UserError:
        status = _status_of(source)
        try:
            pixels = load_image(source, at_least=self.enough)
            kept = shrink(pixels, shown) if shown else load_image(source) if self.enough else pixels
        except UserError as error:
            return error
        digest, cached = pixel_digest(pixels), {}
        for branch, cache in self.caches.items() if status else ():
            cache.note_file(Path(str(source)), status, digest)
            if found := cache.get(digest):
                cached[branch] = found
        try:
            inputs = {branch: runner.prepare(pixels) for branch, runner in self.runners.items() if branch not in cached}
        except MemoryError:
            return TooLarge(f"{name_of(source)}: there is not enough memory to resize it")
        return DecodedPicture(kept, digest, bool(status), cached, inputs)

    def _finish(self, item: DecodedPicture, outputs: Mapping[str, Iterator[dict[str, np.ndarray]]]) -> Extracted:
        found = item.cached | {branch: next(outputs[branch]) for branch in item.inputs}
        for branch in item.inputs.keys() & self.caches.keys():
            # Records and captioners take float16, so nothing is lost by keeping that.
            found[branch][f"{branch}_features"] = found[branch][f"{branch}_features"].astype(np.float16)
            if item.is_file:
                self.caches[branch].put(item.digest, found[branch])
        regions = {name: x for fields in found.values() for name, x in fields.items()}
        return Extracted(item.pixels, regions, item.digest)

    def _infer(self, branch: str, inputs: list[Any]) -> Iterator[dict[str, np.ndarray]]:
        for found in self.runners[branch].infer(inputs):
            found[f"{branch}_features"] = found.pop("features")
            yield found

    def _groups(self, sources: Iterable[Picture]) -> Iterator[list[Picture]]:
        group: list[Picture] = []
        held = 0
        for source in sources:
            held += (size := 3 * pixel_count(source))
            if group and (len(group) == self.batch_size or held > READ_AHEAD_BYTES):
                yield group
                group, held = [], size
            group.append(source)
        if group:
            yield group

    def stream(self, sources: Iterable[Picture], shown: int | None = None) -> Iterator[Extracted | UserError]:
        """One result for each source, in order; a picture that cannot be read gives its error.

        With `shown`, a result's pixels are shrunk to that size, once the encoders have had them.
        """
        groups = self._groups(sources)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:

            def submit() -> list[Any]:
                return [pool.submit(self._decode, source, shown) for source in next(groups, [])]

            ahead = submit()
            while ahead:
                decoded, ahead = [future.result() for future in ahead], submit()
                good = [item for item in decoded if not isinstance(item, UserError)]
                outputs = {b: self._infer(b, [x.inputs[b] for x in good if b in x.inputs]) for b in self.runners}
                for item in decoded:
                    yield item if isinstance(item, UserError) else self._finish(item, outputs)
