"""Checks captions against their photographs, with a pretrained captioner and SigLIP."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hierattn.app.captioning.captioner import announce_device
from hierattn.app.captioning.networks import load_networks
from hierattn.app.captioning.sources import open_source
from hierattn.app.checking import judging
from hierattn.app.checking.doubts import distinct, doubt_about
from hierattn.app.checking.reading import Reader
from hierattn.app.checking.sentences import Sentence, split_sentences
from hierattn.app.checking.variants import Variant, likeliest_variants
from hierattn.app.checking.verdict import Verdict
from hierattn.data.encoders.extractor import Extractor
from hierattn.data.encoders.matcher import Matcher
from hierattn.system.errors import UserError

#: The constants of `judging.py` suit this captioner.
CAPTIONER = "smolvlm-256m"


class Weighed(NamedTuple):
    """What the two models make of one sentence."""

    chance: float  # That it is right, if it is about this picture at all.
    logit: float  # SigLIP's.
    against: list[tuple[float, Variant]]  # Each variant with its evidence.


class Checker:
    def __init__(self, matcher: Matcher | None = None) -> None:
        announce_device(run := open_source(CAPTIONER))
        self.reader = Reader(load_networks(run))
        self.extractor, self.matcher = Extractor.for_data(run.config.data, ["global"]), matcher or Matcher()

    def check(self, captions: Mapping[Path, Sequence[str]]) -> Iterator[list[Verdict] | UserError]:
        """For each photograph, a verdict on each of its captions, or why it cannot be read."""
        paths = list(captions)
        seen = zip(self.extractor.stream(paths, shown=1), self.matcher.stream_image_vectors(paths), strict=True)
        for path, (extracted, vector) in zip(paths, seen, strict=True):
            if isinstance(extracted, UserError):
                yield extracted
            elif isinstance(vector, UserError):
                yield vector
            else:
                memory = self.reader.look(extracted.regions["global_features"])
                yield [self._verdict(path, caption, memory, vector) for caption in captions[path]]

    def _verdict(self, path: Path, caption: str, memory: Any, vector: np.ndarray) -> Verdict:
        confidence, best_logit, doubts = 1.0, -math.inf, []
        for sentence in split_sentences(caption):
            chance, logit, against = self._weigh(sentence, memory, vector)
            confidence *= chance
            # A sentence about a detail matches its picture poorly, so the best sentence speaks for them all.
            best_logit = max(best_logit, logit)
            for evidence, variant in against:
                if evidence > judging.DOUBTFUL:
                    doubts.append((evidence, doubt_about(caption, sentence, variant.changes)))
        belonging = judging.chance_of_belonging(best_logit)
        shown = distinct(doubt for _, doubt in sorted(doubts, key=lambda pair: -pair[0]))
        return Verdict(path, caption, confidence * belonging, shown, belonging < 0.5)

    def _weigh(self, sentence: Sentence, memory: Any, vector: np.ndarray) -> Weighed:
        reading = self.reader.read(memory, sentence)
        variants = likeliest_variants(sentence, reading, self.reader)
        changed = [sentence.with_words(variant.changes) for variant in variants]
        likelihoods = self.reader.likelihoods(memory, changed)
        serious = np.flatnonzero(likelihoods - reading.total > judging.LEAST_GAIN)
        own_logit, *logits = self.matcher.match(vector, [sentence.text, *(changed[n].text for n in serious)])
        own_fit = judging.fit(reading.total, own_logit)
        against = [
            (judging.evidence(variants[n], judging.fit(likelihoods[n], logit), own_fit), variants[n])
            for n, logit in zip(serious, logits, strict=True)
        ]
        chance = judging.chance_of_being_right(own_fit, reading.tokens, [evidence for evidence, _ in against])
        return Weighed(chance, float(own_logit), against)
