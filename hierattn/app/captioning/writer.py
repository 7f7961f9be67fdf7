"""From images' regions to their captions, for one run or an ensemble. It needs no TensorFlow on the engine."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from hierattn.app.captioning.networks import CaptionNetworks, Subject
from hierattn.app.captioning.search import MOST_HELD_TOKENS, Arrays, BeamSearch, SampledSearch, Search, run_searches
from hierattn.app.captioning.sessions import EnsembleSession
from hierattn.app.captioning.style import Style
from hierattn.app.captioning.wording import Rules
from hierattn.app.pretrained.neighbours import Neighbours
from hierattn.app.pretrained.reranker import Reranker
from hierattn.data.encoders.identity import describe_encoders, same_encoders
from hierattn.data.encoders.matcher import Matcher
from hierattn.runs.source import CaptionerSource
from hierattn.system.errors import UserError

#: Images that are decoded together, and the most rows that they may have in all.
BATCH, ROWS = 16, 96
#: The most tokens that the images of a batch may come to hold in a pretrained captioner's cache.
MOST_CACHED_TOKENS = 5200
#: With neighbours, the model offers this many of its own captions, and reads this many of theirs.
OWN_CANDIDATES, COPIED_CANDIDATES = 3, 2


def check_ensemble(sources: Sequence[CaptionerSource]) -> None:
    first = sources[0]
    for other in sources[1:]:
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
        self.members, self.neighbours, self.vocabulary = members, neighbours, members[0].source.vocabulary

    def needs_vectors(self, style: Style) -> bool:
        return self.neighbours is not None and style.uses_neighbours

    @functools.cached_property
    def _reranker(self) -> Reranker:
        assert self.neighbours is not None
        return Reranker(self.neighbours, Matcher(self.members[0].source.config.data.precision))

    def batch_size(self, style: Style) -> int:
        return max(1, min(BATCH, ROWS // max(style.count, style.settings.beam)))

    def write(
        self, subjects: Sequence[Subject], style: Style, before_step: Callable[[], None] = lambda: None
    ) -> list[list[Arrays]]:
        """For each image its captions, the best first: `tokens`, with the attention and `log_probability` of each."""
        if not subjects:
            return []
        if not self.needs_vectors(style):  # An image without a vector is captioned by the model alone.
            subjects = [dataclasses.replace(subject, vector=None) for subject in subjects]
        rows, size = style.count if style.sample else max(style.count, style.settings.beam), len(subjects)
        if self.members[0].caches_tokens:
            prompt, steps = max(map(self.members[0].prompt_tokens, subjects)), style.settings.max_steps
            rows = min(rows, max(1, MOST_HELD_TOKENS // steps)) if style.sample else rows
            size = max(1, MOST_CACHED_TOKENS // (prompt + rows * steps))
        groups = (subjects[start : start + size] for start in range(0, len(subjects), size))
        if style.sample:
            return [found for group in groups for found in self._sample(group, style, rows, before_step)]
        return [found for group in groups for found in self._search(group, style, before_step)]

    def _run(self, subjects: Sequence[Subject], searches: list[list[Search]], before_step: Callable[[], None]) -> None:
        sessions = [member.start(subjects) for member in self.members]
        session = sessions[0] if len(sessions) == 1 else EnsembleSession(sessions)
        run_searches(session, searches, self.members[0].banned, before_step)

    def _sample(
        self, subjects: Sequence[Subject], style: Style, rows: int, before_step: Callable[[], None]
    ) -> list[list[Arrays]]:
        """Draws `rows` captions of each image at a time, until it has enough different ones or has drawn them all."""
        assert style.sample is not None
        rules, steps = Rules(style.wording, self.vocabulary, style.prefix), style.settings.max_steps
        found: list[dict[str, Arrays]] = [{} for _ in subjects]
        for drawn in range(0, style.count, rows):
            wanting = [number for number, captions in enumerate(found) if len(captions) < style.num]
            searches: list[list[Search]] = [
                [SampledSearch(rules, steps, style.sample, rows, [*subjects[x].seed, drawn], style.prefix)]
                for x in wanting
            ]
            if wanting:
                self._run([subjects[number] for number in wanting], searches, before_step)
            for number, (search,) in zip(wanting, searches, strict=True):
                for hypothesis in search.results():
                    found[number].setdefault(self.vocabulary.decode(hypothesis.tokens), hypothesis.arrays())
        return [list(captions.values()) for captions in found]

    def _search(self, subjects: Sequence[Subject], style: Style, before_step: Callable[[], None]) -> list[list[Arrays]]:
        rules = Rules(style.wording, self.vocabulary, style.prefix)
        searches = [self._searches(subject, style, rules) for subject in subjects]
        self._run(subjects, searches, before_step)
        return [self._ranked(subject, own, style) for subject, own in zip(subjects, searches, strict=True)]

    def _searches(self, subject: Subject, style: Style, rules: Rules) -> list[Search]:
        settings = style.settings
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
