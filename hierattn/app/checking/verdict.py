"""What `check` finds about one caption."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Doubt:
    word: str  # It may be several words, as in a relation or a swap.
    start: int  # Its place in the caption, in characters.
    end: int
    suggestion: str  # What fits the picture best in its place.


@dataclass(frozen=True)
class Verdict:
    image: Path
    caption: str
    confidence: float
    doubts: list[Doubt]  # The strongest first.
    is_foreign: bool  # True if the caption is more likely to be about another picture.

    def parts(self) -> Iterator[tuple[str, Doubt | None]]:
        """The caption in pieces, each with its doubt if it has one."""
        done = 0
        for doubt in sorted(self.doubts, key=lambda doubt: doubt.start):
            yield from ((self.caption[done : doubt.start], None), (doubt.word, doubt))
            done = doubt.end
        yield self.caption[done:], None
