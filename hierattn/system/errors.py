"""The ways in which a command ends early."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Bad input. Commands print the message as one line, with no traceback."""


class DownloadError(UserError):
    """Pretrained weights could not be fetched."""


class TooLarge(UserError):
    """Input past a stated limit."""


class Abandoned(Exception):
    """Nobody waits for this work any more."""


class Stopped(BaseException):
    """Ctrl-C or SIGTERM arrived. Finished work is kept."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about a mistyped name."""
    known = sorted(known)
    close = difflib.get_close_matches(name, known, 1)
    return f"did you mean {close[0]}?" if close else f"the choices are {', '.join(known)}"


def explain(error: Exception) -> str:
    """Any error as one line, for a page that cannot show a traceback."""
    return " ".join(
        (str(error) if isinstance(error, UserError | OSError) else f"{type(error).__name__}: {error}").split()
    )
