"""A captioner's SavedModels, which load with TensorFlow alone."""

from collections.abc import Callable, Mapping
from pathlib import Path

import tensorflow as tf

from hierattn.config.schema import Decoding
from hierattn.data.images.in_graph import decode_picture
from hierattn.data.text.vocabulary import UNSPACED, Vocabulary
from hierattn.decoding.decode import pad_steps
from hierattn.decoding.describe import describe
from hierattn.models.base import CaptionModel, Tensors
from hierattn.models.encoder import Encoder
from hierattn.models.flat import FlatCaptioner
from hierattn.models.saved_models import save
from hierattn.models.selection import flat_captioner
from hierattn.models.weights import plain_variable
from hierattn.runs.source import CaptionerSource


def _spell(vocabulary: Vocabulary, tokens: tf.Tensor) -> tf.Tensor:
    """What `vocabulary.decode` does, inside the graph."""
    text = tf.strings.reduce_join(tf.gather(vocabulary.pieces, tokens), 1)
    if vocabulary.tokens_are_words:
        return tf.strings.regex_replace(tf.strings.strip(text), f" ?([{UNSPACED}]) ?", r"\1")
    text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", errors="ignore")
    return tf.strings.strip(tf.strings.regex_replace(text, r"[\s\v\x1c-\x1f\x85\pZ]+", " "))


def _outputs(source: CaptionerSource, model: FlatCaptioner, regions: Tensors, settings: Decoding) -> Tensors:
    found = describe(model, regions, settings)
    outputs = {name: pad_steps(x, settings.max_steps) for name, x in found.items() if not name.endswith("_gate")}
    return outputs | {"caption": _spell(source.vocabulary, outputs["tokens"])}


def _from_features(source: CaptionerSource, model: FlatCaptioner) -> Callable[..., Tensors]:
    greedy = Decoding(max_steps=source.decoding.max_steps)

    def from_features(*features: tf.Tensor) -> Tensors:
        given = dict(zip(model.branches, features, strict=True))
        if not model.model.accepts_padding:
            return _outputs(source, model, given, greedy)
        # One region of padding changes nothing, and lets a caller with no detections pass no regions.
        outputs = _outputs(source, model, {b: tf.pad(x, [[0, 0], [0, 1], [0, 0]]) for b, x in given.items()}, greedy)
        counts = {f"{branch}_attention": tf.shape(x)[1] for branch, x in given.items()}
        return {name: x[..., : counts[name]] if name in counts else x for name, x in outputs.items()}

    inputs = [tf.TensorSpec([None, None, source.widths[b]], tf.float32, f"{b}_features") for b in model.branches]
    return tf.function(from_features, input_signature=inputs, autograph=False)


def _blank_where(has_failed: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
    """A picture that could not be read gets an empty caption and zeros, and not the caption of its stand-in."""
    return tf.where(tf.reshape(has_failed, [-1] + [1] * (output.shape.rank - 1)), tf.zeros_like(output), output)


def _from_pictures(
    source: CaptionerSource, model: FlatCaptioner, encoders: Mapping[str, Encoder], settings: Decoding
) -> Callable[..., Tensors]:
    def encode(encoded: tf.Tensor) -> Tensors:
        pixels, error = decode_picture(encoded)
        regions = {"error": error}
        for branch, encoder in encoders.items():
            found = encoder.call(encoder.preprocess(pixels)[None])
            # The records hold float16 too.
            regions[branch] = tf.cast(tf.cast(found["features"][0], tf.float16), tf.float32)
            if "boxes" in found:
                regions["boxes"] = found["boxes"][0, : source.config.model.objects_read]
        return regions

    def from_pictures(images: tf.Tensor) -> Tensors:
        signature = {branch: tf.TensorSpec(encoder.feature_shape) for branch, encoder in encoders.items()}
        signature |= {"boxes": tf.TensorSpec([None, 4])} if "local" in encoders else {}
        signature["error"] = tf.TensorSpec([], tf.string)
        regions = tf.map_fn(encode, images, fn_output_signature=signature, parallel_iterations=1)
        boxes = {"boxes": regions.pop("boxes")} if "local" in encoders else {}
        errors = regions.pop("error")
        outputs = _outputs(source, model, regions, settings) | boxes
        return {name: _blank_where(errors != "", x) for name, x in outputs.items()} | {"error": errors}

    return tf.function(from_pictures, input_signature=[tf.TensorSpec([None], tf.string, "images")], autograph=False)


def _weights(model: CaptionModel) -> list[tf.Variable]:
    return [plain_variable(weight) for weight in model.weights]


def export_captioner(source: CaptionerSource, model: CaptionModel, folder: Path) -> None:
    flat = flat_captioner(model, source.config.runtime.fused)
    save(folder, _weights(model), {"from_features": _from_features(source, flat)})


def export_with_encoders(
    source: CaptionerSource, model: CaptionModel, encoders: Mapping[str, Encoder], settings: Decoding, folder: Path
) -> None:
    weights = [*_weights(model), *(weight for encoder in encoders.values() for weight in encoder.stored())]
    flat = flat_captioner(model, source.config.runtime.fused)
    signatures = {
        "serving_default": _from_pictures(source, flat, encoders, settings),
        "from_features": _from_features(source, flat),
    }
    save(folder, weights, signatures)
