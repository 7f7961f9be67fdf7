"""Runs pictures through a data set's encoders, while the next ones are decoded."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from hierattn import files
from hierattn.config.schema import BRANCHES, Data
from hierattn.encoders.build import build_encoder
from hierattn.encoders.cache import FeatureCache
from hierattn.encoders.identity import identities
from hierattn.encoders.settings import specs
from hierattn.errors import TooLarge, UserError
from hierattn.images.pixels import Picture, load_image, name_of, pixel_count, shrink
from hierattn.models.encoder import Encoder
from hierattn.models.precision import Precision

#: Decoded pixels that may wait for the networks. A larger picture is read alone.
READ_AHEAD_BYTES = 128 << 20


@dataclass(frozen=True)
class Extracted:
    pixels: np.ndarray
    regions: dict[str, Any]  # The feature and box fields of a records.Example.


@dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray
    content: str | None  # The digest of its file, if it has one that can key the cache.
    cached: dict[str, dict[str, np.ndarray]]  # For each branch that the cache has, its fields.
    inputs: dict[str, tf.Tensor]  # For each other branch, its network's input.


class Extractor:
    def __init__(
        self, encoders: Mapping[str, Encoder], small: bool = False, caches: Mapping[str, FeatureCache] | None = None
    ) -> None:
        """`encoders` has one for each branch. `small` says that they all do little work for a picture."""
        self.encoders, self.caches = dict(encoders), dict(caches or {})
        self.bytes_per_image = sum(2 * int(np.prod(e.feature_shape)) for e in self.encoders.values())
        # oneDNN lays each kernel out again for every batch, so a smaller one is slower.
        self.batch_size = 16 if small or tf.config.list_logical_devices("GPU") else 8
        picture = tf.TensorSpec([None, None, 3], tf.uint8)
        self.preprocess = {
            b: tf.function(e.preprocess).get_concrete_function(picture) for b, e in self.encoders.items()
        }
        self.networks = {branch: self._compile(branch) for branch in self.encoders}

    @classmethod
    def for_data(cls, data: Data, branches: Collection[str] = BRANCHES) -> "Extractor":
        precision = Precision.named(data.precision)
        encoders = {branch: build_encoder(spec, precision) for branch, spec in specs(data, branches).items()}
        small = all(spec.kind == "toy" for spec in specs(data).values())
        # Outside code may change in a file that its identity does not cover, so its features are not kept.
        kept = [branch for branch, spec in specs(data, branches).items() if not (small or spec.code)]
        return cls(encoders, small, {branch: FeatureCache(found) for branch, found in identities(data, kept).items()})

    def _compile(self, branch: str) -> Callable[[tf.Tensor], dict[str, tf.Tensor]]:
        encoder = self.encoders[branch]
        if encoder.traces_itself:
            return encoder.call
        size = None if encoder.any_batch else self.batch_size if encoder.batched else 1
        signature = tf.TensorSpec([size, *self.preprocess[branch].output_shapes])
        return tf.function(encoder.call, autograph=not encoder.any_batch).get_concrete_function(signature)

    def _decode(self, source: Picture, shown: int | None) -> Decoded | UserError:
        content = self._content(source)
        try:
            pixels = load_image(source)
        except UserError as error:
            return error
        if content != self._content(source):  # The file changed while it was read.
            content = None
        cached = {branch: found for branch, cache in self.caches.items() if content and (found := cache.get(content))}
        try:
            inputs = {
                b: preprocess(tf.constant(pixels)) for b, preprocess in self.preprocess.items() if b not in cached
            }
        except tf.errors.ResourceExhaustedError:
            return TooLarge(f"{name_of(source)}: there is not enough memory to resize it")
        return Decoded(shrink(pixels, shown) if shown else pixels, content, cached, inputs)

    def _content(self, source: Picture) -> str | None:
        with contextlib.suppress(OSError, ValueError):  # Loading the picture will name the fault.
            if self.caches and isinstance(source, str | Path) and os.path.isfile(source):
                return files.file_digest(Path(source))
        return None

    def _finish(self, item: Decoded, outputs: Mapping[str, Iterator[dict[str, np.ndarray]]]) -> Extracted:
        found = item.cached | {branch: next(outputs[branch]) for branch in item.inputs}
        for branch in item.inputs.keys() & self.caches.keys():
            # Records and captioners take float16, so nothing is lost by keeping that.
            found[branch][f"{branch}_features"] = found[branch][f"{branch}_features"].astype(np.float16)
            if item.content:
                self.caches[branch].put(item.content, found[branch])
        return Extracted(item.pixels, {name: x for fields in found.values() for name, x in fields.items()})

    def _infer(self, branch: str, inputs: list[tf.Tensor]) -> Iterator[dict[str, np.ndarray]]:
        size = self.batch_size if self.encoders[branch].batched else 1
        for start in range(0, len(inputs), size):
            group = inputs[start : start + size]
            padding = [] if self.encoders[branch].any_batch else group[-1:] * (size - len(group))
            outputs = self.networks[branch](tf.stack(group + padding))
            arrays = {name: value.numpy() for name, value in outputs.items()}
            for row in range(len(group)):
                found = {name: value[row] for name, value in arrays.items()}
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
                outputs = {b: self._infer(b, [x.inputs[b] for x in good if b in x.inputs]) for b in self.encoders}
                for item in decoded:
                    yield item if isinstance(item, UserError) else self._finish(item, outputs)
