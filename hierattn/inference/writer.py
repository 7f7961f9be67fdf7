"""From images' regions to their captions, for one run or an ensemble. It needs no TensorFlow on the engine."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from hierattn.decoding.search import Arrays, BeamSearch, SampledSearch, Search, run_searches
from hierattn.decoding.wording import Rules
from hierattn.encoders.identity import describe_encoders, same_encoders
from hierattn.encoders.matcher import Matcher
from hierattn.errors import UserError
from hierattn.inference.networks import CaptionNetworks, Subject
from hierattn.inference.reranking import Reranker
from hierattn.inference.sessions import EnsembleSession
from hierattn.inference.style import Style
from hierattn.runs.neighbours import Neighbours
from hierattn.runs.run import Run

#: Images that are decoded together, and the most rows that they may have in all.
BATCH, ROWS = 16, 96
#: With neighbours, the model offers this many of its own captions, and reads this many of theirs.
OWN_CANDIDATES, COPIED_CANDIDATES = 3, 2


def check_ensemble(runs: Sequence[Run]) -> None:
    first = runs[0]
    for other in runs[1:]:
        if not same_encoders(other.encoders, first.encoders):
            raise UserError(
                f"the runs of an ensemble need the same encoders, and {first.folder} has "
                f"({describe_encoders(first.encoders)}) where {other.folder} has ({describe_encoders(other.encoders)})"
            )
        if other.vocabulary.pieces != first.vocabulary.pieces:
            raise UserError(f"the runs of an ensemble need the same vocabulary, and {other.folder} has another")


def beam_merits(found: Sequence[Arrays], style: Style) -> np.ndarray:
    """What a beam ranks its captions by."""
    return np.array([x["log_probability"].sum() / len(x["tokens"]) ** style.settings.length_penalty for x in found])


class Writer:
    def __init__(self, members: Sequence[CaptionNetworks], neighbours: Neighbours | None = None) -> None:
        self.members, self.neighbours, self.vocabulary = members, neighbours, members[0].run.vocabulary

    def needs_vectors(self, style: Style) -> bool:
        return self.neighbours is not None and style.uses_neighbours

    @functools.cached_property
    def _reranker(self) -> Reranker:
        assert self.neighbours is not None
        return Reranker(self.neighbours, Matcher(self.members[0].run.config.data.precision))

    def batch_size(self, style: Style) -> int:
        return max(1, min(BATCH, ROWS // max(style.count, style.settings.beam)))

    def write(self, subjects: Sequence[Subject], style: Style, seed: Sequence[int] = (0,)) -> list[list[Arrays]]:
        """For each image its captions, the best first: `tokens`, with the attention and `log_probability` of each."""
        if not subjects:
            return []
        if not self.needs_vectors(style):  # An image without a vector is captioned by the model alone.
            subjects = [dataclasses.replace(subject, vector=None) for subject in subjects]
        rules = Rules(style.wording, self.vocabulary)
        searches = [self._searches(subject, style, rules, [*seed, number]) for number, subject in enumerate(subjects)]
        sessions = [member.start(subjects) for member in self.members]
        run_searches(sessions[0] if len(sessions) == 1 else EnsembleSession(sessions), searches, self.members[0].banned)
        return [self._ranked(subject, own, style) for subject, own in zip(subjects, searches, strict=True)]

    def _searches(self, subject: Subject, style: Style, rules: Rules, seed: Sequence[int]) -> list[Search]:
        settings = style.settings
        if style.sample:
            return [SampledSearch(rules, settings.max_steps, style.sample, style.count, seed, style.prefix)]
        if self.neighbours is None or subject.vector is None or style.keeps_beam:
            return [BeamSearch(rules, settings, style.count, style.prefix)]
        # The model reads the copied captions too, which gives them its attention and its confidence.
        copied = map(self.vocabulary.encode, self.neighbours.best_captions(subject.vector))
        fitting = [tokens for tokens in copied if tokens and rules.allows(tokens)][:COPIED_CANDIDATES]
        own = BeamSearch(rules, settings, max(style.count, OWN_CANDIDATES))
        return [own, *(Search(rules, len(tokens), tokens) for tokens in fitting)]

    def _ranked(self, subject: Subject, searches: Sequence[Search], style: Style) -> list[Arrays]:
        found = [hypothesis.arrays() for search in searches for hypothesis in search.results()]
        if self.neighbours is None or subject.vector is None:
            return found
        captions = [self.vocabulary.decode(output["tokens"]) for output in found]
        if style.keeps_beam:
            merits = self._reranker.merits(subject.vector, captions, beam_merits(found, style))
        else:
            merits = self.neighbours.merits(subject.vector, captions, [x["log_probability"].sum() for x in found])
        return [found[place] for place in np.argsort(-merits, kind="stable")]
