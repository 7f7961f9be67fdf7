"""Finds, on validation images, which of the reranker's judges help a finished phase."""

import dataclasses
import itertools

import numpy as np

from hierattn.config.schema import SIGLIP_BRANCH
from hierattn.console import progress, say
from hierattn.encoders.matcher import Matcher
from hierattn.inference.networks import CaptionNetworks
from hierattn.inference.reranking import Reranker, merits
from hierattn.inference.scoring import subjects_of
from hierattn.inference.style import choose_style
from hierattn.inference.writer import Writer, beam_merits
from hierattn.metrics.scores import TITLES, apply_protocol, score
from hierattn.records.batches import in_order
from hierattn.records.folder import Records
from hierattn.runs.neighbours import Mixing
from hierattn.training.copying import neighbours_of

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


def weigh_reranking(networks: CaptionNetworks, records: Records, phase: str, deciding_score: str) -> None:
    """Gives the phase its neighbours, with the weights of the judges. `networks` has the phase's best weights."""
    run, neighbours = networks.run, neighbours_of(records, BOTH)
    reranker, writer = Reranker(neighbours, Matcher(run.config.data.precision)), Writer([networks])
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
            match, consensus = reranker.match(subject.vector, captions), neighbours.consensus(subject.vector, captions)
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
    run.save_neighbours(phase, neighbours)
