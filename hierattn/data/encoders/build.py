"""Builds an encoder from its settings."""

import keras
import tensorflow as tf

from hierattn.config import extensions
from hierattn.config.encoders import (
    CaptionersEncoder,
    DetrEncoder,
    EncoderSettings,
    GridEncoder,
    ObjectEncoder,
    OutsideGridEncoder,
    OutsideObjectEncoder,
)
from hierattn.data.encoders import applications, detr, dinov2, repositories, resnet, toy, vgg
from hierattn.data.encoders.detector import TrainedDetector
from hierattn.data.encoders.geometry import WithGeometry
from hierattn.data.encoders.settings import find_pretrained, preprocessing_version
from hierattn.models.encoder import Encoder
from hierattn.models.precision import FLOAT32, Precision
from hierattn.models.siglip.presets import SIGLIP_BASE
from hierattn.models.siglip.vision import Siglip
from hierattn.system.errors import UserError
from hierattn.system.hub import pretrained_weights


def _outside_encoder(spec: OutsideGridEncoder | OutsideObjectEncoder) -> Encoder:
    keras.utils.set_random_seed(0)  # Weights that it does not load must be the same in every process.
    encoder = extensions.construct(spec.kind, spec.code, Encoder, spec)
    found = encoder(encoder.preprocess(tf.zeros([64, 64, 3], tf.uint8))[None])
    if not isinstance(found, dict) or "features" not in found or found["features"].shape.rank != 3:
        raise UserError(f'{spec.kind}.call must return {{"features": [batch, region, width]}}')
    if isinstance(spec, ObjectEncoder) and "boxes" not in found:
        raise UserError(f'{spec.kind} is a local encoder, so its call must also return "boxes": [batch, region, 4]')
    encoder.feature_shape = tuple(found["features"].shape[1:])
    return encoder


def build_encoder(spec: EncoderSettings, precision: Precision = FLOAT32) -> Encoder:
    encoder = _encoder_of_kind(spec, precision)
    return WithGeometry(encoder) if isinstance(spec, ObjectEncoder) and spec.geometry else encoder


def _encoder_of_kind(spec: EncoderSettings, precision: Precision) -> Encoder:
    if isinstance(spec, CaptionersEncoder):
        return find_pretrained(spec.kind, "data.global_encoder.kind").build_encoder(precision)
    if isinstance(spec, OutsideGridEncoder | OutsideObjectEncoder):
        return _outside_encoder(spec)
    if not isinstance(spec, GridEncoder | ObjectEncoder):
        raise UserError("these features were imported, so there is no encoder to run on photographs")
    try:
        if isinstance(spec, GridEncoder):
            if spec.kind == "toy":
                return toy.ToyGrid(spec.grid)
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
        if not isinstance(spec, DetrEncoder):
            return TrainedDetector(str(spec.weights), spec.objects)
        weights = pretrained_weights(repositories.DETR, spec.weights)
        if spec.kind == "fc6":
            layers = vgg.keras_layers(pretrained_weights(vgg.REPOSITORY))
            return vgg.Fc6(layers, detr.Detr(weights, spec.size, spec.objects))
        return detr.Detr(weights, spec.size, spec.objects, precision)
    except KeyError as error:
        raise UserError(f"{spec.weights} is not a {spec.kind} checkpoint: it lacks {error}") from None
