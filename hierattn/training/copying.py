"""Gives a finished phase its neighbours, and finds how far to trust them against the model."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from hierattn.config.schema import SIGLIP_BRANCH
from hierattn.console import say
from hierattn.metrics.scores import TITLES, apply_protocol, score
from hierattn.records.folder import Records
from hierattn.runs.neighbours import Mixing, Neighbours, share_of_copying
from hierattn.runs.run import Run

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
        f"captions of similar photographs. Copying gets {share if share >= LEAST_SHARE else 0:.0%} of the say."
    )
    if share >= LEAST_SHARE:
        neighbours.mixing = dataclasses.replace(neighbours.mixing, share=share)
        run.save_neighbours(phase, neighbours)
    return of_copying
