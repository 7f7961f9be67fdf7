"""Faster R-CNN (Ren et al.). The backbone's wiring and FC6/FC7 are ours; the rest is tf-models-official's."""

from collections.abc import Sequence

import keras
import tensorflow as tf
from official.vision.losses import maskrcnn_losses
from official.vision.modeling.heads.dense_prediction_heads import RPNHead
from official.vision.modeling.layers.roi_aligner import MultilevelROIAligner
from official.vision.modeling.layers.roi_generator import MultilevelROIGenerator
from official.vision.modeling.layers.roi_sampler import ROISampler
from official.vision.ops import anchor, box_ops

from hierattn.config.schema import Detector
from hierattn.data.encoders import vgg
from hierattn.data.encoders.applications import caffe, load_application
from hierattn.detection.batches import fit
from hierattn.models.base import Tensors
from hierattn.models.encoder import standardize
from hierattn.system.errors import UserError
from hierattn.system.hub import pretrained_weights

ASPECTS = [0.5, 1.0, 2.0]
#: The second stage's box targets are scaled by these, as in the original.
BOX_WEIGHTS = [10.0, 10.0, 5.0, 5.0]
CROP, DETECTIONS = 7, 100


def vgg16(settings: Detector, pretrained: bool, normalization: str) -> tuple[keras.Model, list[keras.layers.Layer]]:
    """conv5_3 at stride 16, and ImageNet's own FC6 and FC7, which also read 7 x 7 x 512."""
    if pretrained and normalization == "caffe":
        whole = load_application("VGG16", settings.weights, "detector.weights", [True])
    else:
        whole = keras.applications.VGG16(weights=None)
        if pretrained:
            _load_torchvision(whole, settings.weights)
    layers = whole.layers[1 : whole.layers.index(whole.get_layer("block5_conv3")) + 1]
    for layer in layers:
        # Ren et al. do the same.
        layer.trainable = not (settings.pretrained and layer.name.startswith(("block1", "block2")))
    if settings.freeze_convolutions:
        layers = [vgg.FrozenConvolutions([layer.get_weights() for layer in layers if layer.weights])]
    normalize = keras.layers.Lambda(caffe if normalization == "caffe" else standardize)
    return keras.Sequential([normalize, *layers]), [whole.get_layer("fc1"), whole.get_layer("fc2")]


def _load_torchvision(whole: keras.Model, file: str | None) -> None:
    try:
        loaded = vgg.keras_layers(pretrained_weights(vgg.REPOSITORY, file))
        for layer, values in zip([layer for layer in whole.layers if layer.weights][:-1], loaded, strict=True):
            layer.set_weights(values)
    except (KeyError, ValueError):
        raise UserError(
            f"{file} does not hold the weights of {vgg.REPOSITORY.name}, or others with the same names and shapes"
        ) from None


def small() -> tuple[keras.Model, list[keras.layers.Layer]]:
    """A small backbone with a stride of 8, for the drawn scenes."""
    options = {"activation": "relu", "kernel_initializer": "he_normal"}
    convolutions = [
        keras.layers.Conv2D(n, 3, s, "same", **options) for n, s in ((16, 2), (32, 2), (32, 1), (48, 2), (48, 1))
    ]
    backbone = keras.Sequential([keras.layers.Rescaling(1 / 96, -1.7), *convolutions])
    return backbone, [keras.layers.Dense(128, **options) for _ in range(2)]


class FasterRcnn(keras.Model):
    def __init__(self, settings: Detector, categories: Sequence[int], pretrained: bool, normalization: str) -> None:
        super().__init__()
        self.settings, self.category_ids = settings, tf.constant(list(categories))
        is_vgg = settings.backbone == "vgg16"
        self.backbone, (self.fc6, self.fc7) = vgg16(settings, pretrained, normalization) if is_vgg else small()
        if settings.freeze_convolutions:
            self.backbone.trainable = False
        self.dropout = settings.dropout if is_vgg else 0.0
        level = 4 if is_vgg else 3
        self.level = str(level)
        sides = [settings.smallest_anchor * 2**octave for octave in range(settings.anchor_octaves)]
        grids = [anchor.Anchor(level, level, 1, ASPECTS, side / 2**level, [settings.size] * 2) for side in sides]
        self.anchors = tf.concat([grid.multilevel_boxes[self.level] for grid in grids], -1)
        self.rpn = RPNHead(level, level, len(sides) * len(ASPECTS), num_filters=512 if is_vgg else 48)
        proposals = settings.proposals
        # Batched NMS filters nothing first, and stops once it has kept `pre_nms_top_k`. More would only be thrown away.
        self.propose = MultilevelROIGenerator(
            pre_nms_top_k=2 * proposals,
            num_proposals=2 * proposals,
            test_pre_nms_top_k=proposals,
            test_num_proposals=proposals,
            use_batched_nms=True,
        )
        self.sampler = ROISampler(num_sampled_rois=settings.sampled_regions)
        self.align = MultilevelROIAligner(CROP)
        self.classify = keras.layers.Dense(
            len(categories) + 1, kernel_initializer=keras.initializers.RandomNormal(0, 0.01)
        )
        self.refine = keras.layers.Dense(
            4 * len(categories) + 4, kernel_initializer=keras.initializers.RandomNormal(0, 0.001)
        )

    def first_stage(
        self, feature_maps: tf.Tensor, extents: tf.Tensor, training: bool
    ) -> tuple[Tensors, Tensors, Tensors, tf.Tensor]:
        maps = {self.level: feature_maps}
        scores, offsets = self.rpn(maps, training=training)
        anchors = {self.level: tf.tile(self.anchors[None], [feature_maps.shape[0], 1, 1, 1])}
        regions, _ = self.propose(offsets, scores, anchors, extents, training=training)
        return maps, scores, offsets, tf.stop_gradient(regions)

    def second_stage(self, maps: Tensors, regions: tf.Tensor, dropout: float) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """FC6, class logits and box offsets."""
        pooled = self.align(maps, regions)
        fc6 = self.fc6(tf.reshape(pooled, [-1, CROP * CROP * maps[self.level].shape[3]]))
        fc7 = tf.nn.dropout(self.fc7(tf.nn.dropout(fc6, dropout)), dropout)
        return tuple(
            tf.reshape(x, [*regions.shape[:2], x.shape[1]]) for x in (fc6, self.classify(fc7), self.refine(fc7))
        )

    def losses_of(self, batch: Tensors, match: float) -> Tensors:
        """An anchor is an object if its IoU with one reaches `match`, or if none is nearer to it."""
        feature_maps = batch["maps"] if "maps" in batch else self.backbone(batch["images"])
        maps, scores, offsets, regions = self.first_stage(feature_maps, batch["extents"], True)
        labeler, targets = anchor.RpnAnchorLabeler(match), []
        for boxes, classes in zip(tf.unstack(batch["boxes"]), tf.unstack(batch["classes"]), strict=True):
            real = classes > 0
            targets.append(labeler.label_anchors({self.level: self.anchors}, boxes[real], classes[real][:, None]))
        score_targets, offset_targets = tf.nest.map_structure(lambda *rows: tf.stack(rows), *targets)
        regions, boxes, classes, _ = self.sampler(regions, batch["boxes"], batch["classes"])
        _, logits, refinements = self.second_stage(maps, regions, self.dropout)
        box_targets = tf.where(classes[..., None] > 0, box_ops.encode_boxes(boxes, regions, BOX_WEIGHTS), 0.0)
        return {
            "proposal_score": maskrcnn_losses.RpnScoreLoss(256)(scores, score_targets),
            "proposal_box": maskrcnn_losses.RpnBoxLoss(1 / 9)(offsets, offset_targets),
            "class": maskrcnn_losses.FastrcnnClassLoss()(logits, classes),
            "box": maskrcnn_losses.FastrcnnBoxLoss(1.0)(refinements, classes, box_targets),
        }

    def detect(self, image: tf.Tensor) -> Tensors:
        """The best 100 objects of one `[height, width, 3]` uint8 picture, then rows of zeros.

        A region counts once, under its best class, so no FC6 vector appears twice.
        """
        canvas, extent = fit(image, self.settings.size)
        maps, _, _, regions = self.first_stage(self.backbone(canvas[None]), extent[None], False)
        fc6, logits, refinements = (x[0] for x in self.second_stage(maps, regions, 0.0))
        probabilities = tf.nn.softmax(logits)[:, 1:]
        best, regions = tf.argmax(probabilities, 1, tf.int32), regions[0]
        is_real = tf.reduce_all(regions[:, 2:] > regions[:, :2], 1)  # Proposals are padded with empty boxes.
        scores = tf.where(is_real, tf.reduce_max(probabilities, 1), -1.0)
        offsets = tf.gather(tf.reshape(refinements, [regions.shape[0], -1, 4]), best + 1, batch_dims=1)
        boxes = tf.clip_by_value(box_ops.decode_boxes(offsets, regions, BOX_WEIGHTS) / tf.tile(extent, [2]), 0.0, 1.0)
        apart = boxes + 2.0 * tf.cast(best, tf.float32)[:, None]  # Only boxes of one class suppress each other.
        kept = tf.image.non_max_suppression(apart, scores, DETECTIONS, 0.3, self.settings.score_threshold)
        found = {
            "features": fc6,
            "boxes": tf.gather(boxes, [1, 0, 3, 2], axis=1),
            "scores": scores,
            "labels": tf.gather(self.category_ids, best),
        }
        places = tf.range(tf.size(kept))[:, None]
        return {
            name: tf.scatter_nd(places, tf.gather(x, kept), [DETECTIONS, *x.shape[1:]]) for name, x in found.items()
        }
