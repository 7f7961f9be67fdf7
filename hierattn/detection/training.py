"""Training the detector, on the same loop as the captioners."""

import shutil
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from hierattn.config.schema import DetectorConfig
from hierattn.data.datasets.boxes import BoxData, read_boxes
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.detection.batches import batches, cached_maps, pictures
from hierattn.detection.evaluation import evaluate
from hierattn.detection.faster_rcnn import FasterRcnn
from hierattn.detection.stages import HeadStage, PaperStage
from hierattn.models import saved_models
from hierattn.models.base import Tensors
from hierattn.runs.checkpoints import Checkpoint
from hierattn.runs.detector import DetectorRun
from hierattn.system.console import say
from hierattn.training.board import Board
from hierattn.training.cluster import Cluster
from hierattn.training.loop import Loop

#: Validation during training reads at most this many images.
VALIDATION_IMAGES = 500


class DetectorLoop(Loop):
    def __init__(self, model: FasterRcnn, config: DetectorConfig, data: BoxData, run: DetectorRun) -> None:
        self.model, self.config, self.data, settings = model, config, data, config.detector
        self.maps = run.maps
        self.detect = tf.function(model.detect, input_signature=[tf.TensorSpec([None, None, 3], tf.uint8, "image")])
        self.detect.get_concrete_function()  # Tracing makes the weights.
        self.paper_stage = PaperStage(model)
        self.head_stage = HeadStage(model) if settings.head_steps else None
        named = {"weights": {str(i): x for i, x in enumerate(model.variables)}, "momentum": self.paper_stage.slots}
        if self.head_stage:
            named["heads"] = self.head_stage.slots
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
        settings, data = self.config.detector, self.data
        seed, start, frozen = self.config.seed, self.progress.step, settings.freeze_convolutions
        flip_seed = None if frozen else seed + start + 1
        read, count = pictures(data.splits["train"], list(data.categories), settings.size, flip_seed)
        if frozen:
            read = cached_maps(read, count, self.model.backbone, self.maps)
        stream = iter(batches(read, count, settings, seed, start))

        def take_step(step: int) -> Tensors:
            if self.head_stage and step > settings.steps:
                return self.head_stage.take_step(next(stream), step - settings.steps)
            return self.paper_stage.take_step(next(stream), step)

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
    source = run.source(config.data)
    data = read_boxes(config.data, source, config.detector.annotations)
    run.refuse_other_data(data.fingerprint)
    if (finished := run.metrics()) is not None:
        return finished
    keras.utils.set_random_seed(config.seed)
    pretrained = config.detector.pretrained and not run.checkpoint.exists()
    model = FasterRcnn(config.detector, list(data.categories), pretrained, run.normalization(config))
    with run.exclusive():
        run.save_split(StoredSplit.of(source.splits))
        run.save(config, data.categories, data.fingerprint)
        run.note_provenance()
        counts = ", ".join(f"{len(images):,} {split}" for split, images in data.splits.items())
        say(f"{counts} images; {len(data.categories)} classes.")
        loop = DetectorLoop(model, config, data, run)
        loop.run()
        saved_models.save(run.saved_model, list(model.variables), {"serving_default": loop.detect})
        scores = evaluate(loop.detect, data.splits["test"], data.categories)[0]
        run.save_metrics(scores)
        shutil.rmtree(run.maps, ignore_errors=True)
        run.checkpoint.unlink()
    return scores
