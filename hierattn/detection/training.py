"""Training the detector, on the same loop as the captioners."""

import shutil
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
import tensorflow_addons as tfa

from hierattn.config.schema import Detector, DetectorConfig
from hierattn.console import say
from hierattn.detection.batches import batches, cached_maps, pictures
from hierattn.detection.boxes import BoxData, read_boxes
from hierattn.detection.evaluation import evaluate
from hierattn.detection.faster_rcnn import FasterRcnn
from hierattn.detection.heads import Heads
from hierattn.models.base import Tensors
from hierattn.runs.checkpoints import Checkpoint
from hierattn.runs.detector import DetectorRun
from hierattn.serving import saved_models
from hierattn.training.board import Board
from hierattn.training.cluster import Cluster
from hierattn.training.loop import Loop

#: Validation during training reads at most this many images.
VALIDATION_IMAGES = 500


def decoupled_decay(rate: float, settings: Detector) -> float:
    """SGDW subtracts `decay * w` outright. An L2 term would pass through the rate, and momentum would add it up."""
    return rate * settings.weight_decay / (1 - settings.momentum)


def learning_rate(step: int, settings: Detector) -> float:
    """Warm-up, the paper's rate, then a tenth of it for the last quarter, as Ren et al. train on COCO."""
    return (
        settings.learning_rate
        * min(1, step / max(settings.warmup_steps, 1))
        * (0.1 if step > 0.75 * settings.steps else 1)
    )


class DetectorLoop(Loop):
    def __init__(self, model: FasterRcnn, config: DetectorConfig, data: BoxData, run: DetectorRun) -> None:
        self.model, self.config, self.data, settings = model, config, data, config.detector
        self.maps = run.maps
        self.detect = tf.function(model.detect, input_signature=[tf.TensorSpec([None, None, 3], tf.uint8, "image")])
        self.detect.get_concrete_function()  # Makes the weights.
        self.rate, self.decay, trainable = tf.Variable(0.0), tf.Variable(0.0), model.trainable_variables
        self.optimizer = tfa.optimizers.SGDW(
            self.decay, self.rate, settings.momentum, exclude_from_weight_decay=["bias"]
        )
        self.optimizer.apply_gradients((tf.zeros_like(weight), weight) for weight in trainable)  # Makes the slots.
        groups = {"weights": model.variables, "momentum": [self.optimizer.get_slot(w, "momentum") for w in trainable]}
        named = {group: {str(index): v for index, v in enumerate(variables)} for group, variables in groups.items()}
        self.heads = Heads(model) if settings.head_steps else None
        named |= {"heads": self.heads.slots} if self.heads else {}
        checkpoint = Checkpoint(run.checkpoint, named, settings.checkpoint_seconds)
        super().__init__(
            "detector",
            settings.steps + settings.head_steps,
            settings.validations,
            checkpoint,
            Board(run.tensorboard),
            Cluster(),
        )

    def begin(self) -> Callable[[int], Tensors]:
        settings, data, trainable = self.config.detector, self.data, self.model.trainable_variables
        seed, start, frozen = self.config.seed, self.progress.step, settings.freeze_convolutions
        flip_seed = None if frozen else seed + start + 1
        read, count = pictures(data.splits["train"], list(data.categories), settings.size, flip_seed)
        if frozen:
            read = cached_maps(read, count, self.model.backbone, self.maps)
        stream = iter(batches(read, count, settings, seed, start))

        @tf.function
        def update(batch: Tensors) -> Tensors:
            with tf.GradientTape() as tape:
                losses = self.model.losses_of(batch)
                total = tf.add_n(list(losses.values()))
            gradients, norm = tf.clip_by_global_norm(tape.gradient(total, trainable), settings.clip_norm)
            self.optimizer.apply_gradients(zip(gradients, trainable, strict=True))
            return losses | {"loss": total, "gradient_norm": norm}

        def take_step(step: int) -> Tensors:
            if self.heads and step > settings.steps:
                return self.heads.take_step(next(stream), step - settings.steps)
            self.rate.assign(learning_rate(step, settings))
            self.decay.assign(decoupled_decay(learning_rate(step, settings), settings))
            return update(next(stream))

        return take_step

    def validate(self) -> None:
        scores, picture = evaluate(self.detect, self.data.splits["val"][:VALIDATION_IMAGES], self.data.categories)
        del scores["ap50_by_class"]
        self.log_validation(scores, f"AP {scores['ap']:.3f}, AP50 {scores['ap50']:.3f}")
        self.board.figure("detector/boxes", picture, self.progress.step)

    def finish(self) -> None:
        self.checkpoint.save(self.progress)  # Exporting and testing can be stopped too.
        self.board.flush()


def train_detector(config: DetectorConfig, run: DetectorRun) -> dict[str, Any]:
    """Does whatever is left of the run, and returns its test scores."""
    data = read_boxes(config.data, config.detector.annotations, run.release)
    run.refuse_other_data(data.fingerprint)
    if (finished := run.metrics()) is not None:
        return finished
    keras.utils.set_random_seed(config.seed)
    pretrained = config.detector.pretrained and not run.checkpoint.exists()
    model = FasterRcnn(config.detector, list(data.categories), pretrained, run.normalization(config))
    with run.exclusive():
        run.save(config, data.categories, data.fingerprint)
        counts = ", ".join(f"{len(images):,} {split}" for split, images in data.splits.items())
        say(f"{counts} images; {len(data.categories)} classes.")
        loop = DetectorLoop(model, config, data, run)
        loop.run()
        saved_models.save(run.saved_model, list(model.variables), {"serving_default": loop.detect})
        scores = evaluate(loop.detect, data.splits["test"], data.categories)[0]
        if run.release == 1:
            del scores["ap50_by_class"]
        run.save_metrics(scores)
        shutil.rmtree(run.maps, ignore_errors=True)
        run.checkpoint.unlink()
    return scores
