"""Builds an encoder from its settings."""

import keras
import tensorflow as tf

from hierattn import extensions, pretrained
from hierattn.config.schema import GlobalEncoder, LocalEncoder
from hierattn.config.trees import is_outside
from hierattn.encoders import applications, detr, dinov2, repositories, resnet, toy, vgg
from hierattn.encoders.detector import TrainedDetector
from hierattn.encoders.geometry import WithGeometry
from hierattn.encoders.settings import EncoderSettings, preprocessing_version
from hierattn.errors import UserError
from hierattn.hub import pretrained_weights
from hierattn.models.encoder import Encoder
from hierattn.models.precision import FLOAT32, Precision
from hierattn.models.siglip.presets import SIGLIP_BASE
from hierattn.models.siglip.vision import Siglip


def _outside_encoder(spec: EncoderSettings) -> Encoder:
    keras.utils.set_random_seed(0)  # Weights that it does not load must be the same in every process.
    encoder = extensions.construct(spec.kind, spec.code, Encoder, spec)
    found = encoder(encoder.preprocess(tf.zeros([64, 64, 3], tf.uint8))[None])
    if not isinstance(found, dict) or "features" not in found or found["features"].shape.rank != 3:
        raise UserError(f'{spec.kind}.call must return {{"features": [batch, region, width]}}')
    if isinstance(spec, LocalEncoder) and "boxes" not in found:
        raise UserError(f'{spec.kind} is a local encoder, so its call must also return "boxes": [batch, region, 4]')
    encoder.feature_shape = tuple(found["features"].shape[1:])
    return encoder


def build_encoder(spec: EncoderSettings, precision: Precision = FLOAT32) -> Encoder:
    encoder = _encoder_of_kind(spec, precision)
    return WithGeometry(encoder) if isinstance(spec, LocalEncoder) and spec.geometry else encoder


def _encoder_of_kind(spec: EncoderSettings, precision: Precision) -> Encoder:
    if spec.kind == "imported":
        raise UserError("these features were imported, so there is no encoder to run on photographs")
    if is_outside(spec.kind):
        return _outside_encoder(spec)
    try:
        if isinstance(spec, GlobalEncoder):
            if spec.kind == "toy":
                return toy.ToyGrid(spec.grid)
            if spec.belongs_to_captioner:
                return pretrained.find(spec.kind).build_encoder(precision)
            if spec.kind == "dinov2":
                weights = pretrained_weights(repositories.DINOV2, spec.weights)
                return dinov2.DinoV2(weights, spec.grid, precision)
            if spec.kind == "siglip":
                return Siglip(pretrained_weights(SIGLIP_BASE, spec.weights), spec.grid, precision)
            if spec.kind == "resnet101":
                return applications.ResNet101(spec.weights, spec.grid)
            if spec.kind == "resnet152":
                return applications.ResNet152(spec.weights, spec.grid, preprocessing_version(spec))
            weights = pretrained_weights(repositories.RESNET50, spec.weights)
            return resnet.ResNet50(weights, spec.grid, precision=precision)
        if spec.kind == "toy":
            return toy.ToyObjects(spec.objects)
        if spec.kind == "detector":
            return TrainedDetector(str(spec.weights), spec.objects)
        weights = pretrained_weights(repositories.DETR, spec.weights)
        if spec.kind == "fc6":
            layers = vgg.keras_layers(pretrained_weights(vgg.REPOSITORY))
            return vgg.Fc6(layers, detr.Detr(weights, spec.size, spec.objects))
        return detr.Detr(weights, spec.size, spec.objects, precision)
    except KeyError as error:
        raise UserError(f"{spec.weights} is not a {spec.kind} checkpoint: it lacks {error}") from None
