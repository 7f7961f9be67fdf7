"""Greedy, beam and sampled decoding in NumPy, for one image at a time, on whichever engine gives the logits.

It finds the captions that `decoding/describe.py` finds inside a graph, and adds the rules of `wording.py`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hierattn.app.captioning.wording import Rules
from hierattn.config.schema import Decoding
from hierattn.data.text.tokens import END, START
from hierattn.decoding.choices import Sampling

Arrays = dict[str, np.ndarray]
PATIENCE = 4
#: The most different tokens that a beam's captions may hold together. A model may keep keys and values for each.
MOST_HELD_TOKENS = 3000
MOST_CLOSINGS = 256


class Session(Protocol):
    """A captioner at work on a batch of images, with the same number of rows for each. It begins with one."""

    def step(self, parents: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, Arrays]:
        """Each row `[B, S]` continues one of its image's last rows with a word. Gives logits and attention."""

    def keep(self, images: Sequence[int]) -> None:
        """Drops the other images."""


@dataclass(frozen=True)
class Hypothesis:
    """A caption in progress."""

    tokens: tuple[int, ...] = ()
    log_probabilities: tuple[float, ...] = ()
    attention: tuple[Arrays, ...] = ()
    score: float = 0.0  # The log-probability of the tokens that were not given.
    row: int = 0  # The row of the last step that it continues.

    def extended(self, token: int, step: "Step", is_given: bool = False) -> "Hypothesis":
        value = float(step.log_probabilities[token])
        return Hypothesis(
            (*self.tokens, int(token)),
            (*self.log_probabilities, value),
            (*self.attention, step.attention),
            self.score if is_given else self.score + value,
            step.row,
        )

    def ended_after(self, count: int) -> "Hypothesis":
        """Its first tokens, and an END that costs nothing."""
        values, attention = self.log_probabilities[:count], self.attention[:count]
        return Hypothesis((*self.tokens[:count], END), (*values, 0.0), (*attention, attention[-1]), sum(values))

    def arrays(self) -> Arrays:
        attention = {name: np.array([step[name] for step in self.attention]) for name in self.attention[0]}
        return {"tokens": np.array(self.tokens), "log_probability": np.array(self.log_probabilities)} | attention


@dataclass(frozen=True)
class Step:
    """What the model gave for one hypothesis."""

    row: int
    log_probabilities: np.ndarray
    attention: Arrays


class Search:
    """The captions of one image, which all begin with the `given` tokens. A subclass chooses the others."""

    def __init__(self, rules: Rules, max_steps: int, given: Sequence[int] = ()) -> None:
        self.rules, self.max_steps, self.given = rules, max_steps, given
        self.live = [Hypothesis()]
        self.ended: list[Hypothesis] = []
        self.stopped: list[Hypothesis] = []  # Those that reached a limit, or began to loop.
        self.closings: list[Hypothesis] = []  # The captions that an early full stop would have given.

    def choose(self, steps: Sequence[Step]) -> list[Hypothesis]:
        raise NotImplementedError

    def advance(self, steps: Sequence[Step]) -> None:
        """Takes one step for each live hypothesis."""
        place = len(self.live[0].tokens)
        if place < len(self.given):
            chosen = [self.live[0].extended(self.given[place], steps[0], is_given=True)]
        else:
            for hypothesis, step in zip(self.live, steps, strict=True):
                if hypothesis.tokens and self.rules.has_description(hypothesis.tokens):
                    self.closings.append(hypothesis.extended(self.rules.full_stop, step))
                self.rules.adjust(hypothesis.tokens, step.log_probabilities)
            chosen = self.choose(steps)
            if len(self.closings) > MOST_CLOSINGS:  # Only the best is ever used.
                self.closings = [max(self.closings, key=self._merit_of_closing)]
        self.live = []
        for hypothesis in chosen:
            if hypothesis.tokens[-1] == END:
                self.ended.append(hypothesis)
            elif place + 1 < self.max_steps and (place < len(self.given) or self.rules.allows(hypothesis.tokens)):
                self.live.append(hypothesis)
            else:
                self.stopped.append(hypothesis)

    def _merit_of_closing(self, closed: Hypothesis) -> tuple[bool, float]:
        return not self.rules.dangles(closed.tokens[:-1]), closed.score / len(closed.tokens)

    def tidied(self, stopped: Hypothesis) -> Hypothesis:
        """Goes back to the last place where the caption could end. One that ran out of steps in its first sentence
        stays as it is, so that the user is told."""
        is_allowed = self.rules.allows(stopped.tokens)
        count = self.rules.whole_sentences(stopped.tokens if is_allowed else stopped.tokens[:-1])
        if count > len(self.given) and self.rules.has_description(stopped.tokens[:count]):
            return stopped.ended_after(count)
        if is_allowed or not self.closings:
            return stopped
        closed = max(self.closings, key=self._merit_of_closing)
        return closed if closed.tokens[-1] == END else closed.ended_after(len(closed.tokens))

    def results(self) -> list[Hypothesis]:
        return [*self.ended, *map(self.tidied, self.stopped)]


class BeamSearch(Search):
    """Each step keeps the likeliest extensions, and those that end leave the beam. A beam of 1 is greedy."""

    def __init__(self, rules: Rules, settings: Decoding, count: int = 1, given: Sequence[int] = ()) -> None:
        super().__init__(rules, settings.max_steps, given)
        self.width, self.count, self.length_penalty = max(settings.beam, count), count, settings.length_penalty

    def merit(self, hypothesis: Hypothesis) -> float:
        return hypothesis.score / len(hypothesis.tokens) ** self.length_penalty

    def choose(self, steps: Sequence[Step]) -> list[Hypothesis]:
        scores = np.concatenate([h.score + step.log_probabilities for h, step in zip(self.live, steps, strict=True)])
        places = [divmod(int(place), len(scores) // len(steps)) for place in _largest(scores, self.width)]
        return [self.live[number].extended(token, steps[number]) for number, token in places]

    def advance(self, steps: Sequence[Step]) -> None:
        super().advance(steps)
        if self.live and len(self.live) * len(self.live[0].tokens) > MOST_HELD_TOKENS:
            self.live = _within_memory(self.live)
        self.ended.sort(key=self.merit, reverse=True)
        if self.live and len(self.ended) >= self.count:
            # In theory a caption can gain merit until the limit on length. A pretrained model's limit is far off, and
            # its steps are dear, so it gets only a few more tokens in which to do that.
            horizon = len(self.live[0].tokens) + PATIENCE if self.rules.has_sentences else self.max_steps
            if self.live[0].score / horizon**self.length_penalty <= self.merit(self.ended[self.count - 1]):
                self.live = []

    def results(self) -> list[Hypothesis]:
        if self.ended:
            return self.ended[: self.count]
        return [self.tidied(max(self.stopped, key=lambda hypothesis: (len(hypothesis.tokens), hypothesis.score)))]


def _within_memory(live: list[Hypothesis]) -> list[Hypothesis]:
    """The best of the hypotheses, as many as `MOST_HELD_TOKENS` allows. A beginning that they share counts once."""
    tokens = np.array([hypothesis.tokens for hypothesis in live])
    held = tokens.shape[1]
    for number in range(1, len(live)):
        shared = np.cumprod(tokens[:number] == tokens[number], 1).sum(1).max()
        held += tokens.shape[1] - shared
        if held > MOST_HELD_TOKENS:
            return live[:number]
    return live


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the largest finite values, the largest first."""
    if count == 1:
        return np.argmax(values, keepdims=True)
    # Partitioning is slow, so it gets only the values near the top, where there are enough of those.
    places = np.flatnonzero(values > values.max() - 8)
    if len(places) < count:
        places = np.flatnonzero(np.isfinite(values))
    if len(places) > count:
        places = places[np.argpartition(-values[places], count)[:count]]
    return places[np.argsort(-values[places], kind="stable")]


class SampledSearch(Search):
    def __init__(
        self, rules: Rules, max_steps: int, sampling: Sampling, count: int, seed: Sequence[int], given: Sequence[int]
    ) -> None:
        super().__init__(rules, max_steps, given)
        self.sampling, self.count = sampling, count
        self.random = np.random.default_rng([number % 2**64 for number in seed])

    def choose(self, steps: Sequence[Step]) -> list[Hypothesis]:
        draws = self.count if len(self.live[0].tokens) == len(self.given) else 1
        chosen = []
        for hypothesis, step in zip(self.live, steps, strict=True):
            chances = sampling_probabilities(step.log_probabilities, self.sampling)
            chosen += [hypothesis.extended(token, step) for token in self.random.choice(len(chances), draws, p=chances)]
        return chosen


def sampling_probabilities(log_probabilities: np.ndarray, sampling: Sampling) -> np.ndarray:
    """Keeps the k likeliest words, and of those the fewest whose probability reaches p."""
    weights = np.exp((log_probabilities.astype(float) - log_probabilities.max()) / sampling.temperature)
    if sampling.top_k or sampling.top_p:
        best = np.sort(weights)[::-1][: sampling.top_k]
        if sampling.top_p:
            best = best[np.cumsum(best) - best < sampling.top_p * best.sum()]
        weights[weights < best[-1]] = 0
    return weights / weights.sum()


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
    return shifted


def run_searches(
    session: Session,
    searches: Sequence[Sequence[Search]],
    banned: Sequence[int],
    before_step: Callable[[], None] = lambda: None,
) -> None:
    """Advances the searches of each of the session's images until none has a live hypothesis.

    `before_step` may raise an exception, to stop the work.
    """
    while True:
        before_step()
        going = [number for number, own in enumerate(searches) if any(search.live for search in own)]
        if not going:
            return
        if len(going) < len(searches):
            session.keep(going)
            searches = [searches[number] for number in going]
        live = [[hypothesis for search in own for hypothesis in search.live] for own in searches]
        parents = np.zeros((len(live), max(map(len, live))), np.int32)
        words = np.full_like(parents, START)
        for image, hypotheses in enumerate(live):
            parents[image, : len(hypotheses)] = [hypothesis.row for hypothesis in hypotheses]
            words[image, : len(hypotheses)] = [(START, *hypothesis.tokens)[-1] for hypothesis in hypotheses]
        logits, attention = session.step(parents, words)
        logits[..., banned] = -np.inf
        for image, own in enumerate(searches):
            first = 0
            for search in (search for search in own if search.live):
                rows = range(first, first + len(search.live))
                found = logits[image, rows.start : rows.stop]
                if len(search.live[0].tokens) == len(search.given):
                    found = search.rules.restrict_beginning(found)
                pairs = zip(rows, log_softmax(found), strict=True)
                search.advance([Step(row, x, {k: v[image, row] for k, v in attention.items()}) for row, x in pairs])
                first = rows.stop
