"""Checks captions against their photographs, with a pretrained captioner and SigLIP."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hierattn.app.captioning.captioner import announce_device
from hierattn.app.captioning.networks import load_networks
from hierattn.app.captioning.sources import open_source
from hierattn.app.checking import judging
from hierattn.app.checking.reading import Reader
from hierattn.app.checking.sentences import Sentence, split_sentences
from hierattn.app.checking.variants import content_places, likeliest_variants
from hierattn.app.checking.verdict import Doubt, Verdict
from hierattn.data.encoders.extractor import Extractor
from hierattn.data.encoders.matcher import Matcher
from hierattn.system.errors import UserError

#: The constants of `judging.py` suit this captioner.
CAPTIONER = "smolvlm-256m"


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
            logit, against = self._weigh(sentence, memory, vector)
            confidence *= judging.chance_of_right_words([evidence for evidence, _ in against.values()])
            # A sentence about a detail matches its picture poorly, so the best sentence speaks for them all.
            best_logit = max(best_logit, logit)
            for place, (evidence, word) in against.items():
                if evidence > judging.DOUBTFUL:
                    start, end = sentence.spans[place]
                    doubts.append((evidence, Doubt(caption[start:end], start, end, word)))
        belonging = judging.chance_of_belonging(best_logit)
        # A missing word improves the sentence in several places, and only the best of those is marked.
        by_suggestion: dict[str, Doubt] = {}
        for _, doubt in sorted(doubts, key=lambda pair: -pair[0]):
            by_suggestion.setdefault(doubt.suggestion, doubt)
        return Verdict(path, caption, confidence * belonging, list(by_suggestion.values()), belonging < 0.5)

    def _weigh(self, sentence: Sentence, memory: Any, vector: np.ndarray) -> tuple[float, dict[int, tuple[float, str]]]:
        """SigLIP's logit of the sentence; and for each word, the most evidence against it, with that variant's word."""
        reading = self.reader.read(memory, sentence)
        variants = likeliest_variants(sentence, reading, self.reader)
        changed = [sentence.with_word(variant.place, variant.word) for variant in variants]
        own, *logits = self.matcher.logits(self.matcher.text_vectors([x.text for x in (sentence, *changed)]) @ vector)
        contradicting = [x for x, variant in zip(changed, variants, strict=True) if variant.contradicts]
        gains = iter(self.reader.likelihoods(memory, contradicting) - reading.total)
        against = dict.fromkeys(content_places(sentence), (-math.inf, ""))
        for variant, logit in zip(variants, logits, strict=True):
            evidence = judging.evidence(variant, logit - own, next(gains) if variant.contradicts else None)
            against[variant.place] = max(against[variant.place], (float(evidence), variant.word))
        return float(own), against
