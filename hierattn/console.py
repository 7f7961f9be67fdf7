"""Messages and progress go to standard error, so that standard output holds only results."""

import sys
from collections.abc import Sequence
from typing import TextIO

from tqdm import tqdm


def say(message: str) -> None:
    write(message, sys.stderr)


def write(line: str, stream: TextIO) -> None:
    """On a terminal, above the progress bar. In a log, that would draw the bar again for every line."""
    if sys.stderr.isatty():
        tqdm.write(line, file=stream)
    else:
        print(line, file=stream, flush=True)


def progress(label: str, total: int, done: int = 0, unit: str = "step", shown: bool = True) -> tqdm:
    """A bar with the time left. In a log it is a line twice a minute."""
    terminal = sys.stderr.isatty()
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        file=sys.stderr if terminal else _Lines(),
        mininterval=0.2 if terminal else 30,
        maxinterval=60,
        delay=0 if terminal else 30,
        smoothing=0.05,
        dynamic_ncols=terminal,
        disable=not shown,
    )


class _Lines:
    def write(self, text: str) -> None:
        if text.strip():
            say(text.strip())

    def flush(self) -> None:
        pass


def listing(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def table(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
