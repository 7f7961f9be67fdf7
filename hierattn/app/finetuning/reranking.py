"""Finds, on validation images, which of the reranker's judges help a finished phase."""

import dataclasses
import itertools

import numpy as np

from hierattn.app.captioning.networks import CaptionNetworks, networks_of_model
from hierattn.app.captioning.scoring import subjects_of
from hierattn.app.captioning.style import choose_style
from hierattn.app.captioning.writer import Writer, beam_merits
from hierattn.app.finetuning.copying import neighbours_of
from hierattn.app.pretrained.neighbours import Mixing, has_neighbours, save_neighbours
from hierattn.app.pretrained.reranker import merits
from hierattn.config.models import SIGLIP_BRANCH
from hierattn.data.encoders.matcher import Matcher
from hierattn.data.records.batches import in_order
from hierattn.data.records.folder import Records
from hierattn.metrics.scores import TITLES, apply_protocol, score
from hierattn.runs.run import Run
from hierattn.system.console import progress, say
from hierattn.training.job import Job, PhaseStep

#: These weights were chosen on Flickr8k's validation split.
BOTH = Mixing(ridge=1.0, sharpness=1.0, share=0.0, match_weight=0.1, consensus_weight=3.0)
CHOICES = {
    "SigLIP and the consensus": BOTH,
    "the consensus": dataclasses.replace(BOTH, match_weight=0.0),
    "SigLIP": dataclasses.replace(BOTH, consensus_weight=0.0),
    "the model": dataclasses.replace(BOTH, match_weight=0.0, consensus_weight=0.0),
}
#: Another choice must beat both judges by this factor, since a smaller lead may be chance.
LEAD = 1.03
MOST_IMAGES = 256


def weigh_reranking(run: Run, networks: CaptionNetworks, records: Records, phase: str, deciding_score: str) -> None:
    """Stores the training images' vectors and captions with the phase, and the weight of each judge."""
    neighbours = neighbours_of(records, BOTH)
    matcher, writer = Matcher(run.config.data.precision), Writer([networks])
    style = choose_style(run)
    branches, size = (*run.config.model.branches, SIGLIP_BRANCH), writer.batch_size(style)
    references = dict(itertools.islice(records.captions["val"].items(), MOST_IMAGES))
    chosen: dict[str, dict[str, str]] = {name: {} for name in CHOICES}
    subjects = (
        subject for batch in in_order(records, "val", branches, size) for subject in subjects_of(batch, branches)
    )
    with progress("rerank", len(references), unit="image", shown=len(references) > size) as bar:
        for image, subject in zip(references, subjects, strict=False):
            assert subject.vector is not None
            (found,) = writer.write([subject], style)
            captions, own = [run.vocabulary.decode(output["tokens"]) for output in found], beam_merits(found, style)
            match, consensus = matcher.match(subject.vector, captions), neighbours.consensus(subject.vector, captions)
            for name, mixing in CHOICES.items():
                chosen[name][image] = captions[int(np.argmax(merits(own, match, consensus, mixing)))]
            bar.update()
    protocol = run.config.evaluation.protocol
    scores = {
        name: score(*apply_protocol(references, captions, protocol), False)[deciding_score] or 0.0
        for name, captions in chosen.items()
    }
    best = max(scores, key=lambda name: scores[name] * (LEAD if CHOICES[name] == BOTH else 1))
    listed = ", ".join(f"{value:.1f} by {name}" for name, value in scores.items())
    say(f"Validation {TITLES[deciding_score]} of {len(references):,} beams, ranked: {listed}. {phase} uses {best}.")
    neighbours.mixing = CHOICES[best]
    save_neighbours(run, phase, neighbours)


class Reranking(PhaseStep):
    def after_phase(self, job: Job, name: str) -> None:
        run, validation = job.run, job.validation
        if run.config.rerank and SIGLIP_BRANCH in validation.records.joined and not has_neighbours(run, name):
            networks = networks_of_model(run, validation.captioner.model)
            weigh_reranking(run, networks, validation.records, name, validation.deciding_score)
