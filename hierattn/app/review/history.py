"""What can be undone. Each tab keeps its own lists of these numbers, for undoing and for redoing."""

import itertools
import secrets
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from hierattn.system.errors import UserError

if TYPE_CHECKING:
    from hierattn.app.review.collection import Item


class Undone(NamedTuple):
    items: Sequence["Item"]
    refused: int  # How many captions have been changed again since, and are left alone.
    redo: int | None  # The number that undoes the undo.


class History:
    def __init__(self) -> None:
        # A number from before a restart must not stand for another change now.
        self._numbers = itertools.count(secrets.randbelow(2**48))
        self._reversals: dict[int, Callable[[], Undone]] = {}

    def add(self, reversal: Callable[[], Undone]) -> int:
        self._reversals[number := next(self._numbers)] = reversal
        return number

    def undo(self, number: int) -> Undone:
        if number not in self._reversals:
            raise Forgotten("that was done before review was last started. The journal has the texts that it replaced")
        return self._reversals[number]()


class Forgotten(UserError):
    """The change is from before a restart."""
