"""Stores each training image's SigLIP vector and captions with a phase, and weighs them against the model."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from hierattn.app.captioning.networks import networks_of_model
from hierattn.app.captioning.scoring import SearchDecoder
from hierattn.app.captioning.style import choose_style
from hierattn.app.captioning.writer import Writer
from hierattn.app.pretrained.neighbours import Mixing, Neighbours, load_neighbours, save_neighbours, share_of_copying
from hierattn.app.pretrained.vectors import join_for_neighbours
from hierattn.config.models import SIGLIP_BRANCH
from hierattn.config.schema import Config
from hierattn.data.datasets.split_names import SPLITS
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.data.records.folder import Records
from hierattn.metrics.scores import TITLES, apply_protocol, score
from hierattn.runs.run import Run
from hierattn.runs.siglip import join_siglip_vectors
from hierattn.system.console import say
from hierattn.training.job import Job, PhaseStep

#: With less weight than this, copying changes too few captions to repay SigLIP's time.
LEAST_SHARE = 0.03


def _vectors(records: Records, images: Sequence[str]) -> np.ndarray:
    known, vectors = records.joined[SIGLIP_BRANCH]
    rows = {image: row for row, image in enumerate(known)}
    return vectors[[rows[image] for image in images], 0]


def neighbours_of(records: Records, mixing: Mixing) -> Neighbours:
    captions = records.captions["train"]
    return Neighbours(_vectors(records, list(captions)), list(captions.values()), mixing)


def weigh_copying(run: Run, records: Records, phase: str, deciding_score: str, of_model: float) -> float:
    """Returns copying's validation score. `of_model` is the score of the phase's best weights."""
    neighbours, references = neighbours_of(records, Mixing()), records.captions["val"]
    neighbours.mixing = neighbours.tuned()
    vectors = zip(references, _vectors(records, list(references)), strict=True)
    copied = {image: neighbours.best_captions(vector)[0] for image, vector in vectors}
    of_copying = score(*apply_protocol(references, copied, run.config.evaluation.protocol), False)[deciding_score] or 0
    share = share_of_copying(of_copying, of_model)
    say(
        f"Validation {TITLES[deciding_score]}: {of_model:.1f} for the model, and {of_copying:.1f} for copying the "
        f"captions of similar photographs. Copying gets a weight of {share if share >= LEAST_SHARE else 0:.0%}."
    )
    if share >= LEAST_SHARE:
        neighbours.mixing = dataclasses.replace(neighbours.mixing, share=share)
        save_neighbours(run, phase, neighbours)
    return of_copying


class Copying(PhaseStep):
    """It also joins the vectors that reranking needs, and decodes the test split for both."""

    def prepare(self, config: Config, records: Records, split: StoredSplit) -> None:
        if config.uses_neighbours:
            join = join_siglip_vectors if SIGLIP_BRANCH in config.branches else join_for_neighbours
            join(records, config.data, split, SPLITS)

    def before_phase_is_done(self, job: Job, name: str, result: dict[str, Any]) -> None:
        records, score = job.images.records, job.validation.deciding_score
        if job.run.config.neighbours and SIGLIP_BRANCH in records.joined and result["best"]:
            result["copying"] = weigh_copying(job.run, records, name, score, result["best"][score])

    def test_decoder(self, job: Job, run: Run, name: str | None) -> SearchDecoder | None:
        neighbours = load_neighbours(run, name) if SIGLIP_BRANCH in job.images.records.joined else None
        if not (neighbours or run.config.rerank):
            return None
        config = dataclasses.replace(job.run.config, rerank=run.config.rerank)
        if isinstance(job.validation.decoder, SearchDecoder):  # A pretrained model takes long to trace again.
            members = job.validation.decoder.writer.members
        else:
            members = [networks_of_model(job.run, job.validation.captioner.model)]
        return SearchDecoder(Writer(members, neighbours), choose_style(dataclasses.replace(job.run, config=config)))
