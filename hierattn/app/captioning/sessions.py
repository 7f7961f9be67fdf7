"""The state of a captioner between the steps of a search, in NumPy. The networks themselves keep none."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hierattn.app.captioning.search import Arrays, Session, log_softmax
from hierattn.app.pretrained.base import IMAGE_TOKEN
from hierattn.models.graph import Runnable
from hierattn.system.runtime import give_back_memory

#: The cache of keys and values grows by this many places at a time, since the engine plans again for each new shape.
CACHE_GROWTH = 48
#: Short prompts are read several at a time, and a long one in parts, since attention grows with the square of a part.
PROMPT_TOKENS_TOGETHER, LONGEST_PROMPT_PART = 180, 128
#: The engine keeps about 2 KB for each pair of a token that is read and a place in the cache, so a call has at most
#: this many.
MOST_PAIRS = 100_000
#: Once the answers take more places in the cache than this, those that no row sees any more are freed.
TIDY_PLACES = 512


class RecurrentSession:
    """For any `CaptionModel`, on the two graphs of `graphs.py`."""

    def __init__(self, encode: Runnable, step: Runnable, regions: Sequence[np.ndarray]) -> None:
        self.network, found, count = step, encode(*regions), step.about["memory"]
        self.memory, self.state = found[:count], [x[:, None] for x in found[count:]]

    def step(self, parents: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, Arrays]:
        state = [x[np.arange(len(parents))[:, None], parents] for x in self.state]
        logits, *rest = self.network(words, *self.memory, *state)
        self.state = rest[: len(state)]
        return logits, dict(zip(self.network.about["attention"], rest[len(state) :], strict=True))

    def keep(self, images: Sequence[int]) -> None:
        self.memory, self.state = ([x[list(images)] for x in arrays] for arrays in (self.memory, self.state))


@dataclass(frozen=True)
class Chat:
    """All that a pretrained captioner reads before its answer."""

    tokens: Sequence[int]  # With IMAGE_TOKEN in the place of each region.
    regions: np.ndarray  # [region, width], of any tiles and then of the whole picture.
    shown: int  # How many of the last regions are the whole picture's.


class ChatSession:
    """For a pretrained captioner, on the graph that its family traces.

    An image has one cache, to which the tokens of all its rows are appended. A mask lets a row see only the prompt and
    its own ancestors, so a beam shares the prompt, and reordering it copies no keys or values.
    """

    def __init__(self, network: Runnable, chats: Sequence[Chat]) -> None:
        self.network, about = network, network.about
        # The prompt's last token takes the place of START, so the first step reads it.
        self.starts: np.ndarray | None = np.array([chat.tokens[-1] for chat in chats], np.int32)
        self.places = np.array([len(chat.tokens) - 1 for chat in chats], np.int32)
        shape = (2 * about["depth"], len(chats), about["key_heads"], 1, about["head_units"])
        self.cache, self.used = np.zeros(shape, network.type_of_input(about["first_cache"])), 0
        longest = int(self.places.max())
        tokens = np.zeros((len(chats), longest), np.int32)
        regions = np.zeros((len(chats), longest, chats[0].regions.shape[1]), np.float32)
        for row, chat in enumerate(chats):
            tokens[row, : self.places[row]] = chat.tokens[:-1]
            regions[row, tokens[row] == IMAGE_TOKEN] = chat.regions
        self.shown = np.array([np.flatnonzero(row == IMAGE_TOKEN)[-chats[0].shown :] for row in tokens])
        self._read_prompts(tokens, regions)
        self.sees = (np.arange(longest) < self.places[:, None])[:, None]  # [B, S, used]

    def _read_prompts(self, tokens: np.ndarray, regions: np.ndarray) -> None:
        images, length = tokens.shape
        self._make_room(length + 1)
        # A few prompts at a time keep the activations in the processor's cache, and the memory small.
        size, longest = max(1, PROMPT_TOKENS_TOGETHER // length), min(LONGEST_PROMPT_PART, MOST_PAIRS // length)
        for first, start in itertools.product(range(0, images, size), range(0, length, longest)):
            some, part = slice(first, first + size), slice(start, min(start + longest, length))
            places = np.arange(part.start, part.stop, dtype=np.int32)[None]
            # The cache may not be empty, so the first part gets one place of it, which no token sees.
            past = self.cache[:, some, :, : max(start, 1)]
            sees = np.tri(places.size, past.shape[3] + places.size, past.shape[3], np.float32)[None]
            sees[..., start : past.shape[3]] = 0
            inputs = tokens[some, part], regions[some, part], places, sees, np.zeros(1, np.int32), *past
            self.cache[:, some, :, part] = self.network(*inputs)[2]
            if start >= TIDY_PLACES:
                give_back_memory()
        self.used = self.prompt_places = length

    def _make_room(self, count: int) -> None:
        if (lacking := self.used + count - self.cache.shape[3]) > 0:
            self.cache = np.pad(self.cache, [(0, 0), (0, 0), (0, 0), (0, lacking + CACHE_GROWTH), (0, 0)])
            if self.used > TIDY_PLACES:
                give_back_memory()

    def _free_unseen_places(self) -> None:
        """A wide beam leaves behind the tokens of all the captions that it has dropped."""
        is_kept = self.sees.any((0, 1))
        is_kept[: self.prompt_places] = True
        kept = np.flatnonzero(is_kept)
        for block in self.cache:  # Moving them up in place needs no second cache.
            block[:, :, : len(kept)] = block[:, :, kept]
        self.sees, self.used = self.sees[..., kept], len(kept)

    def step(self, parents: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, Arrays]:
        images, rows = words.shape
        if self.starts is not None:
            words, self.starts = self.starts[:, None].repeat(rows, 1), None
        self.sees = self.sees[np.arange(images)[:, None], parents]
        if self.used + rows > self.cache.shape[3] and self.used - self.prompt_places > TIDY_PLACES:
            self._free_unseen_places()
        self._make_room(rows)
        size = max(1, MOST_PAIRS // (images * self.cache.shape[3]))
        found = [self._read_rows(words, slice(start, start + size)) for start in range(0, rows, size)]
        logits, attention = (np.concatenate(parts, 1) for parts in zip(*found, strict=True))
        own = np.broadcast_to(np.eye(rows, dtype=bool), (images, rows, rows))
        self.sees, self.used, self.places = np.concatenate([self.sees, own], 2), self.used + rows, self.places + 1
        weights = np.take_along_axis(attention, self.shown[:, None], 2)
        return logits, {"global_attention": weights / weights.sum(2, keepdims=True)}

    def _read_rows(self, all_words: np.ndarray, part: slice) -> tuple[np.ndarray, np.ndarray]:
        """The logits and attention of some of each image's rows. Their keys and values go into the cache."""
        words = all_words[:, part]
        images, rows = words.shape
        own = np.broadcast_to(np.eye(rows, dtype=bool), (images, rows, rows))
        unused = np.zeros((images, rows, self.cache.shape[3] - self.used), bool)
        sees = np.concatenate([self.sees[:, part], unused, own], 2, dtype=np.float32)
        no_regions, wanted = np.zeros((1, 1, self.network.about["units"]), np.float32), np.arange(words.size)
        places = self.places[:, None].repeat(rows, 1)
        logits, attention, new = self.network(words, no_regions, places, sees, wanted.astype(np.int32), *self.cache)
        self.cache[:, :, :, self.used + part.start : self.used + part.start + rows] = new
        return logits.reshape(images, rows, -1), attention

    def read(self, beginnings: Sequence[tuple[int, ...]]) -> np.ndarray:
        """The logits `[beginning, V]` of the token after each beginning of an answer, for a new session of one image.

        Each beginning's shorter ones must be among them, down to the empty one. Only its last token is then read.
        """
        assert self.starts is not None and len(self.starts) == 1
        tokens = np.array([[x[-1] if x else self.starts[0] for x in beginnings]], np.int32)
        places = self.places[:, None] + np.array(list(map(len, beginnings)), np.int32)
        past = np.broadcast_to(np.arange(self.cache.shape[3]) < self.used, (tokens.size, self.cache.shape[3]))
        own = [[x[: len(other)] == other for other in beginnings] for x in beginnings]
        sees = np.concatenate([past, own], 1, dtype=np.float32)[None]
        no_regions, wanted = np.zeros((1, 1, self.network.about["units"]), np.float32), np.arange(tokens.size)
        return self.network(tokens, no_regions, places, sees, wanted.astype(np.int32), *self.cache)[0]

    def keep(self, images: Sequence[int]) -> None:
        kept = list(images)
        for place, image in enumerate(kept):  # Moving them up in place needs no second cache.
            if place != image:
                self.cache[:, place] = self.cache[:, image]
        self.cache = self.cache[:, : len(kept)]
        self.sees, self.places, self.shown = self.sees[kept], self.places[kept], self.shown[kept]


class EnsembleSession:
    """Several captioners as one, whose probability of a word is the mean of theirs. The attention is the first's."""

    def __init__(self, members: Sequence[Session]) -> None:
        self.members = members

    def step(self, parents: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, Arrays]:
        logits, attention = zip(*(member.step(parents, words) for member in self.members), strict=True)
        return np.log(np.mean([np.exp(log_softmax(x)) for x in logits], 0) + 1e-37), attention[0]

    def keep(self, images: Sequence[int]) -> None:
        for member in self.members:
            member.keep(images)
