"""Runs pictures through a data set's encoders, while the next ones are decoded."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from hierattn.config.schema import BRANCHES, Data
from hierattn.encoders.build import build_encoder
from hierattn.encoders.settings import specs
from hierattn.errors import TooLarge, UserError
from hierattn.images.pixels import Picture, load_image, name_of, pixel_count, shrink
from hierattn.models.precision import Precision

Decoded = tuple[np.ndarray, dict[str, tf.Tensor]]
#: Decoded pixels that may wait for the networks. A larger picture is read alone.
READ_AHEAD_BYTES = 128 << 20


@dataclass(frozen=True)
class Extracted:
    pixels: np.ndarray
    regions: dict[str, Any]  # The feature and box fields of a records.Example.


class Extractor:
    def __init__(self, data: Data, branches: Collection[str] = BRANCHES) -> None:
        precision = Precision.named(data.precision)
        self.encoders = {branch: build_encoder(spec, precision) for branch, spec in specs(data, branches).items()}
        self.bytes_per_image = sum(2 * int(np.prod(e.feature_shape)) for e in self.encoders.values())
        # oneDNN lays each kernel out again for every batch, so a smaller one is slower.
        small = all(spec.kind == "toy" for spec in specs(data).values())
        self.batch_size = 16 if small or tf.config.list_logical_devices("GPU") else 8
        picture = tf.TensorSpec([None, None, 3], tf.uint8)
        self.preprocess = {
            b: tf.function(e.preprocess).get_concrete_function(picture) for b, e in self.encoders.items()
        }
        self.networks = {branch: self._compile(branch) for branch in self.encoders}

    def _compile(self, branch: str) -> Callable[[tf.Tensor], dict[str, tf.Tensor]]:
        encoder = self.encoders[branch]
        if encoder.traces_itself:
            return encoder.call
        size = None if encoder.any_batch else self.batch_size if encoder.batched else 1
        signature = tf.TensorSpec([size, *self.preprocess[branch].output_shapes])
        return tf.function(encoder.call, autograph=not encoder.any_batch).get_concrete_function(signature)

    def _decode(self, source: Picture, shown: int | None) -> Decoded | UserError:
        try:
            pixels = load_image(source)
        except UserError as error:
            return error
        try:
            inputs = {branch: preprocess(tf.constant(pixels)) for branch, preprocess in self.preprocess.items()}
        except tf.errors.ResourceExhaustedError:
            return TooLarge(f"{name_of(source)}: there is not enough memory to resize it")
        return shrink(pixels, shown) if shown else pixels, inputs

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
                outputs = [self._infer(branch, [inputs[branch] for _, inputs in good]) for branch in self.encoders]
                for item in decoded:
                    if isinstance(item, UserError):
                        yield item
                    else:
                        yield Extracted(item[0], {k: v for output in outputs for k, v in next(output).items()})
