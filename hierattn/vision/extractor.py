"""Builds a data set's encoders, and runs pictures through them while the next ones are decoded."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from hierattn import files
from hierattn.config import extensions, precision, preprocessing
from hierattn.config.schema import BRANCHES, Data, GlobalEncoder, LocalEncoder
from hierattn.errors import UserError
from hierattn.pretrained import smolvlm
from hierattn.vision import applications, detr, dinov2, resnet, siglip, toy, vgg
from hierattn.vision.detector import TrainedDetector
from hierattn.vision.encoder import Encoder, pretrained_weights
from hierattn.vision.images import Picture, load_image, pixel_count, shrink
from hierattn.vision.products import FLOAT32, Products
from hierattn.vision.smolvlm import SmolVLMVision

Spec = GlobalEncoder | LocalEncoder
Decoded = tuple[np.ndarray, dict[str, tf.Tensor]]
#: Decoded pixels that may wait for the networks. A larger picture is read alone.
READ_AHEAD_BYTES = 128 << 20


def specs(data: Data, branches: Collection[str] = BRANCHES) -> dict[str, Spec]:
    both: dict[str, Spec] = {"global": data.global_encoder, "local": data.local_encoder}
    return {branch: spec for branch, spec in both.items() if spec.kind != "none" and branch in branches}


def identities(data: Data, branches: Collection[str] = BRANCHES) -> dict[str, dict[str, Any]]:
    """All that decides each branch's features. Records and runs store it, and compare it."""
    result = {}
    for branch, spec in specs(data, branches).items():
        identity: dict[str, Any] = {"kind": spec.kind}
        if isinstance(spec, GlobalEncoder):
            identity["grid"] = spec.grid
        else:
            identity |= {"objects": spec.objects} | ({"size": spec.size} if spec.kind in ("detr", "fc6") else {})
        if spec.kind in ("smolvlm", "fc6") and spec.weights:
            raise UserError(
                f"{spec.kind} is several files, so name a local copy with HIERATTN_MODELS, not with weights"
            )
        if spec.kind == "smolvlm":
            identity = smolvlm.identity()
        elif spec.kind == "imported":
            identity = {"kind": spec.kind, "name": Path(spec.features or "").name}
        elif spec.kind == "detector" and not spec.weights:
            raise UserError(
                "the local features come from a trained detector: run train_detector, and pass its run with --set "
                "data.local_encoder.weights=RUN; or use the pretrained DETR, with --set data.local_encoder.kind=detr"
            )
        elif spec.weights:
            path = Path(spec.weights)
            parts = [path] if path.is_file() else sorted(path.glob("**/variables/variables.data-*"))
            if not parts:
                raise UserError(f"data.{branch}_encoder.weights: there are no weights at {path}")
            identity["weights"] = files.digest([files.file_digest(part) for part in parts])
        if data.precision == "bfloat16" and spec.kind in precision.KINDS:
            identity["precision"] = data.precision
        if (version := preprocessing.version(spec)) > 1:
            identity["preprocessing"] = version
        result[branch] = identity | (spec.code.settings | {"code": spec.code.digest} if spec.code else {})
    return result


def same_encoders(ours: dict[str, dict[str, Any]], theirs: dict[str, dict[str, Any]]) -> bool:
    """A local copy of the published weights is those weights."""
    published = {
        "resnet50": resnet.REPOSITORY,
        "detr": detr.REPOSITORY,
        "dinov2": dinov2.REPOSITORY,
        "siglip": siglip.REPOSITORY,
    }

    def in_full(identity: dict[str, Any]) -> dict[str, Any]:
        source = published.get(identity["kind"])
        return ({"weights": files.digest([source.digest])} if source else {}) | identity

    return ours.keys() == theirs.keys() and all(in_full(ours[name]) == in_full(theirs[name]) for name in ours)


def describe(encoders: dict[str, dict[str, Any]]) -> str:
    return "; ".join(
        " ".join([branch, identity["kind"], *(f"{key}={value}" for key, value in identity.items() if key != "kind")])
        for branch, identity in encoders.items()
    )


def _outside_encoder(spec: Spec) -> Encoder:
    keras.utils.set_random_seed(0)  # Weights that it does not load must be the same in every process.
    encoder = extensions.construct(spec.kind, spec.code, Encoder, spec)
    found = encoder(encoder.preprocess(tf.zeros([64, 64, 3], tf.uint8))[None])
    if not isinstance(found, dict) or "features" not in found or found["features"].shape.rank != 3:
        raise UserError(f'{spec.kind}.call must return {{"features": [batch, region, width]}}')
    if isinstance(spec, LocalEncoder) and "boxes" not in found:
        raise UserError(f'{spec.kind} is a local encoder, so its call must also return "boxes": [batch, region, 4]')
    encoder.feature_shape = tuple(found["features"].shape[1:])
    return encoder


def build_encoder(spec: Spec, products: Products = FLOAT32) -> Encoder:
    if spec.kind == "imported":
        raise UserError("these features were imported, so there is no encoder to run on photographs")
    if extensions.is_outside(spec.kind):
        return _outside_encoder(spec)
    try:
        if isinstance(spec, GlobalEncoder):
            if spec.kind == "toy":
                return toy.ToyGrid(spec.grid)
            if spec.kind == "smolvlm":
                return SmolVLMVision(products)
            if spec.kind == "dinov2":
                weights = pretrained_weights(dinov2.REPOSITORY, spec.weights)
                return dinov2.DinoV2(weights, spec.grid, products)
            if spec.kind == "siglip":
                return siglip.Siglip(pretrained_weights(siglip.REPOSITORY, spec.weights), spec.grid, products)
            if spec.kind == "resnet101":
                return applications.ResNet101(spec.weights, spec.grid)
            if spec.kind == "resnet152":
                return applications.ResNet152(spec.weights, spec.grid, preprocessing.version(spec))
            weights = pretrained_weights(resnet.REPOSITORY, spec.weights)
            return resnet.ResNet50(weights, spec.grid, products=products)
        if spec.kind == "toy":
            return toy.ToyObjects(spec.objects)
        if spec.kind == "detector":
            return TrainedDetector(str(spec.weights), spec.objects)
        weights = pretrained_weights(detr.REPOSITORY, spec.weights)
        if spec.kind == "fc6":
            layers = vgg.keras_layers(pretrained_weights(vgg.REPOSITORY))
            return vgg.Fc6(layers, detr.Detr(weights, spec.size, spec.objects))
        return detr.Detr(weights, spec.size, spec.objects, products)
    except KeyError as error:
        raise UserError(f"{spec.weights} is not a {spec.kind} checkpoint: it lacks {error}") from None


@dataclass(frozen=True)
class Extracted:
    pixels: np.ndarray
    regions: dict[str, Any]  # The feature and box fields of a records.Example.


class Extractor:
    def __init__(self, data: Data, branches: Collection[str] = BRANCHES) -> None:
        products = Products.of(data.precision)
        self.encoders = {branch: build_encoder(spec, products) for branch, spec in specs(data, branches).items()}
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
        if isinstance(encoder, SmolVLMVision):  # Its layers share one traced function.
            return encoder.call
        size = None if encoder.any_batch else self.batch_size if encoder.batched else 1
        signature = tf.TensorSpec([size, *self.preprocess[branch].output_shapes])
        return tf.function(encoder.call, autograph=not encoder.any_batch).get_concrete_function(signature)

    def _decode(self, source: Picture, shown: int | None) -> Decoded | UserError:
        try:
            pixels = load_image(source)
        except UserError as error:
            return error
        inputs = {branch: preprocess(tf.constant(pixels)) for branch, preprocess in self.preprocess.items()}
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
        yield from [group] * bool(group)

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
