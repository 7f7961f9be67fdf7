"""The detector's training loop and run directory."""

import dataclasses
import math
import time
from pathlib import Path

import keras
import tensorflow as tf
import tensorflow_addons as tfa

from hierattn import files, saved_models
from hierattn.config.convert import build
from hierattn.config.schema import Detector, DetectorConfig
from hierattn.console import progress as progress_bar
from hierattn.console import say
from hierattn.detection.boxes import BoxData, batches, read_boxes
from hierattn.detection.evaluation import evaluate
from hierattn.detection.faster_rcnn import FasterRcnn
from hierattn.errors import Stopped, UserError
from hierattn.models.network import Tensors
from hierattn.training import opening
from hierattn.training.board import Board
from hierattn.training.checkpoints import Checkpoint, deferred_signals
from hierattn.training.schedule import is_validation_due

FORMAT_VERSION = 1
DESCRIPTION = "detector.json"
FREE = (
    "data.root",
    "data.captions",
    "data.global_encoder",
    "data.local_encoder",
    "detector.annotations",
    "detector.checkpoint_seconds",
)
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


def train_detector(config: DetectorConfig, folder: Path) -> dict[str, float]:
    began = (folder / DESCRIPTION).exists()
    if began:
        stored = files.read_versioned(folder / DESCRIPTION, FORMAT_VERSION)
        opening.refuse_changes(folder, build(DetectorConfig, stored["config"]), config, FREE)
    else:
        opening.refuse_foreign(folder)
    data = read_boxes(config.data, config.detector.annotations)
    if began and stored["fingerprint"] != data.fingerprint:
        raise UserError(f"the images or boxes have changed since the run in {folder} began; choose another --out")
    if not (folder / "metrics.json").exists():
        keras.utils.set_random_seed(config.seed)
        resuming = (folder / "checkpoint.safetensors").exists()
        model = FasterRcnn(config.detector, list(data.categories), config.detector.pretrained and not resuming)
        with opening.exclusive(folder):
            description = {
                "config": dataclasses.asdict(config),
                "categories": data.categories,
                "fingerprint": data.fingerprint,
            }
            files.write_json(folder / DESCRIPTION, {"format_version": FORMAT_VERSION, **description})
            _train(model, config, data, folder)
    return files.read_json(folder / "metrics.json")


def _train(model: FasterRcnn, config: DetectorConfig, data: BoxData, folder: Path) -> None:
    settings = config.detector
    detect = tf.function(model.detect, input_signature=[tf.TensorSpec([None, None, 3], tf.uint8, "image")])
    detect.get_concrete_function()  # Makes the weights.
    rate, decay = tf.Variable(0.0), tf.Variable(0.0)
    optimizer = tfa.optimizers.SGDW(decay, rate, settings.momentum, exclude_from_weight_decay=["bias"])
    trainable = model.trainable_variables
    optimizer.apply_gradients((tf.zeros_like(weight), weight) for weight in trainable)  # Makes the slots.

    @tf.function
    def update(batch: Tensors) -> Tensors:
        with tf.GradientTape() as tape:
            losses = model.losses_of(batch)
            total = tf.add_n(list(losses.values()))
        gradients, norm = tf.clip_by_global_norm(tape.gradient(total, trainable), settings.clip_norm)
        optimizer.apply_gradients(zip(gradients, trainable, strict=True))
        return losses | {"loss": total, "gradient_norm": norm}

    groups = {"weights": model.variables, "momentum": [optimizer.get_slot(weight, "momentum") for weight in trainable]}
    named = {group: {str(index): v for index, v in enumerate(variables)} for group, variables in groups.items()}
    checkpoint, board = (
        Checkpoint(folder / "checkpoint.safetensors", named, settings.checkpoint_seconds),
        Board(folder / "tensorboard"),
    )
    state = checkpoint.restore()
    if state.step:
        say(f"Resuming at step {state.step} of {settings.steps}.")
    say(
        ", ".join(f"{len(images):,} {split}" for split, images in data.splits.items())
        + f" images; {len(data.categories)} classes."
    )
    stream = iter(batches(data.splits["train"], list(data.categories), settings, config.seed, state.step))
    clock = time.monotonic() - state.seconds
    with deferred_signals() as signals, progress_bar("detector", settings.steps, state.step) as bar:
        for step in range(state.step + 1, settings.steps + 1):
            rate.assign(learning_rate(step, settings))
            decay.assign(decoupled_decay(learning_rate(step, settings), settings))
            figures = {name: float(value) for name, value in update(next(stream)).items()}
            if not all(map(math.isfinite, figures.values())):
                raise UserError(f"the loss became {figures['loss']} at step {step}; the last good checkpoint is kept")
            state.step, state.seconds = step, time.monotonic() - clock
            bar.set_postfix({"loss": f"{figures['loss']:.3f}"}, False)
            bar.update()
            if step % math.ceil(settings.steps / 5000) == 0:
                board.scalars("detector", figures, step)
            if is_validation_due(step, settings.steps, settings.validations):
                scores, picture = evaluate(detect, data.splits["val"][:VALIDATION_IMAGES], data.categories)
                board.scalars("detector_validation", scores, step)
                board.figure("detector/boxes", picture, step)
                say(f"detector {step}/{settings.steps}: validation AP {scores['ap']:.3f}, AP50 {scores['ap50']:.3f}")
            if signals or step == settings.steps or checkpoint.is_due():
                checkpoint.save(state)
                board.flush()
            if signals:
                raise Stopped(signals[0])
    saved_models.save(folder / "saved_model", list(model.variables), {"serving_default": detect})
    files.write_json(folder / "metrics.json", evaluate(detect, data.splits["test"], data.categories)[0])
    checkpoint.path.unlink()
