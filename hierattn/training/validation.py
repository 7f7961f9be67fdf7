"""What is measured and drawn on the validation split while a run trains."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from hierattn.config.models import SIGLIP_BRANCH
from hierattn.config.phases import MlePhase
from hierattn.data.encoders.matcher import Matcher
from hierattn.data.images.pixels import from_thumbnail
from hierattn.data.records.batches import CaptionedImages, in_order, regions_of
from hierattn.data.records.folder import Records
from hierattn.metrics.confidence import calibrate
from hierattn.metrics.scores import TOO_LONG, are_long
from hierattn.metrics.siglip import finds_own_image
from hierattn.models.flat import FlatCaptioner, FlatDiscriminator
from hierattn.models.rows import Grid
from hierattn.plots.attention import attention_figures, co_attention
from hierattn.plots.views import by_word, grid_side, grid_view
from hierattn.runs.decoder import BatchDecoder
from hierattn.runs.run import HALFWAY, Run
from hierattn.system.console import say
from hierattn.training.board import Board
from hierattn.training.evaluation import CaptionedSplit, caption_split, training_captions
from hierattn.training.objectives.base import Objective, Setup, real_captions
from hierattn.training.objectives.discriminator import DiscriminatorLoss
from hierattn.training.objectives.mle import MaximumLikelihood
from hierattn.training.step import add_weights

PICTURES, SAMPLES, STUDENT_IMAGES = 2, 8, 500


class Validation:
    def __init__(
        self, run: Run, records: Records, captioner: FlatCaptioner, discriminator: FlatDiscriminator | None
    ) -> None:
        self.run, self.records, self.captioner, self.discriminator = run, records, captioner, discriminator
        self.branches = run.config.branches

    @functools.cached_property
    def decoder(self) -> BatchDecoder:
        """The model alone, with its weights as they are."""
        return self.run.family.validation_decoder(self.run, self.captioner.model)

    @functools.cached_property
    def training_captions(self) -> set[tuple[str, ...]]:
        return training_captions(self.run, self.records)

    @functools.cached_property
    def deciding_score(self) -> str:
        """Our score that suits the captions. It chooses the best weights, unless `evaluation.choose_by` does."""
        if are_long(self.records.captions["val"]):
            say(f"{TOO_LONG} ROUGE-L chooses the best weights.")
            return "rouge_l"
        return "cider"

    def caption(self) -> CaptionedSplit:
        """Validation happens under the phase's progress bar, so it has none of its own."""
        return caption_split(self.run, self.decoder, self.records, "val", quiet=True)

    def of_captioner(self, board: Board, phase: str, step: int) -> dict[str, float]:
        captioned = self.caption()
        references = self.records.captions["val"]
        samples = list(captioned.captions.items())[:SAMPLES]
        board.lines(
            f"{phase}/captions",
            [f"{image}: {text}  (reference: {references[image][0]})" for image, text in samples],
            step,
        )
        scores = captioned.scores(self.run.config.evaluation.protocol, meteor=False)
        scores[HALFWAY] = calibrate(captioned.captions, captioned.surprisals, references)
        measured = {name: value for name, value in scores.items() if value is not None}
        return measured | captioned.statistics(self.training_captions)

    def _means(self, objective: Objective, branches: Sequence[str], seeded: bool) -> Callable[[str], dict[str, float]]:
        """An objective's metrics on one caption of each of a split's images, always with the same random numbers."""
        images = functools.cache(lambda split: CaptionedImages(self.records, split, self.run.vocabulary, evenly=True))
        most = self.run.family.largest_loss_batch or self.run.config.evaluation.batch_size
        size = max(2, min(most, images("val").images))  # Both splits have one size of batch, and so one graph.
        batches = functools.cache(
            lambda split: images(split).batches(branches, size, 1, 0).take(math.ceil(images(split).images / size))
        )
        loss = tf.function(
            lambda batch, seed: objective.loss(add_weights(batch), seed if seeded else None), autograph=False
        )

        def measure(split: str) -> dict[str, float]:
            metrics = [loss(batch, tf.constant([0, number], tf.int64)) for number, batch in enumerate(batches(split))]
            return {name: float(np.mean([found[name] for found in metrics])) for name in metrics[0]}

        return measure

    @functools.cached_property
    def _setup(self) -> Setup:
        return Setup(self.run.config, MlePhase(), self.captioner, self.discriminator, self.run.vocabulary)

    @functools.cached_property
    def _likelihood(self) -> Callable[[str], dict[str, float]]:
        return self._means(MaximumLikelihood(self._setup), self.captioner.branches, seeded=False)

    @functools.cached_property
    def _discrimination(self) -> Callable[[str], dict[str, float]]:
        return self._means(DiscriminatorLoss(self._setup, training=False), self.branches, seeded=True)

    def loss(self, split: str = "val") -> dict[str, float]:
        """The metrics that maximum likelihood logs in training, but with no dropout or label smoothing."""
        return self._likelihood(split)

    def of_discriminator(self) -> dict[str, float]:
        return {f"discriminator_{name}": value for name, value in self._discrimination("val").items()}

    def of_student(self, matcher: Matcher) -> dict[str, float]:
        """What distillation has lost: the LSTM beside the tower, on one caption of each of the first images."""
        assert self.discriminator is not None
        vocabulary, images = self.run.vocabulary, CaptionedImages(self.records, "val", self.run.vocabulary, evenly=True)
        batch = next(iter(images.batches([SIGLIP_BRANCH], min(STUDENT_IMAGES, images.images), 1, 0)))
        tokens, vectors = real_captions(self._setup, batch["captions"])[:, 0], batch[SIGLIP_BRANCH][:, 0].numpy()
        memory = self.discriminator.encode(regions_of(batch))
        student = self.discriminator.score(memory, tokens, Grid(len(tokens), 1)).embeddings[1].numpy()
        tower = matcher.cached_text_vectors([vocabulary.decode(row) for row in tokens.numpy()])
        return {
            "cosine": float((student * tower).sum(1).mean()),
            "recall": 100 * float(finds_own_image(student, vectors).mean()),
            "tower_recall": 100 * float(finds_own_image(tower, vectors).mean()),
        }

    def draw(self, board: Board, phase: str, step: int, adversarial: bool) -> None:
        batch = next(iter(in_order(self.records, "val", self.branches, PICTURES, pictures=True)))
        for row, output in enumerate(self.decoder(batch)):
            if not (thumbnail := batch["thumbnail"][row].numpy()):
                continue
            photo = from_thumbnail(thumbnail)
            (words, attention), view = by_word(self.run.vocabulary, output), grid_view(self.run.encoders, photo)
            figures = attention_figures(photo, words, attention, batch["local/boxes"][row].numpy(), view)
            if adversarial and self.discriminator:
                memory = self.discriminator.encode({k: x[row : row + 1] for k, x in regions_of(batch).items()})
                scores = self.discriminator.score(memory, tf.constant(output["tokens"][None]), Grid(1, 1))
                if {"regions", "words"} <= set(scores.attention) and grid_side(scores.attention["regions"].shape[1]):
                    weights = {name: x[0].numpy() for name, x in scores.attention.items()}
                    groups = self.run.vocabulary.group(output["tokens"].tolist())
                    weights["words"] = np.array([weights["words"][places].sum() for _, places in groups])
                    figures["co_attention"] = co_attention(
                        photo, words, weights, view, float(tf.sigmoid(scores.logit[0]))
                    )
            for name, figure in figures.items():
                board.figure(f"{phase}/{name}/{row}", figure, step)
