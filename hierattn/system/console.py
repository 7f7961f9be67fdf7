"""Messages and progress go to standard error, so that standard output holds only results."""

import json
import os
import sys
import time
from collections.abc import Collection, Sequence
from typing import TextIO

from tqdm import tqdm

#: The seconds between two lines of progress in a log.
INTERVAL_VARIABLE = "HIERATTN_PROGRESS_SECONDS"
#: A file to which training adds a line of JSON for each step, for a program that watches it.
EVENTS_VARIABLE = "HIERATTN_PROGRESS_FILE"


def say(message: str) -> None:
    write(message, sys.stderr)


def write(line: str, stream: TextIO) -> None:
    """On a terminal the line goes above the progress bar. A log gets it directly, so that the bar is not repeated."""
    if sys.stderr.isatty():
        tqdm.write(line, file=stream)
    else:
        print(line, file=stream, flush=True)


def progress(label: str, total: int, done: int = 0, unit: str = "step", shown: bool = True) -> tqdm:
    """A bar with the time left. In a log it is a line twice a minute."""
    terminal, interval = sys.stderr.isatty(), float(os.environ.get(INTERVAL_VARIABLE) or 30)
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        file=sys.stderr if terminal else _Lines(),
        mininterval=0.2 if terminal else interval,
        maxinterval=60,
        delay=0 if terminal else interval,
        smoothing=0.05,
        dynamic_ncols=terminal,
        disable=not shown,
    )


def report_event(**fields: object) -> None:
    if path := os.environ.get(EVENTS_VARIABLE):
        with open(path, "a", encoding="ascii") as stream:
            stream.write(json.dumps({"time": time.time(), **fields}) + "\n")


class _Lines:
    def write(self, text: str) -> None:
        if text.strip():
            say(text.strip())

    def flush(self) -> None:
        pass


def listing(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def table(rows: Sequence[Sequence[str]], text_columns: Collection[int] = (0,)) -> str:
    """The text columns are aligned to the left, and the others to the right."""
    from tabulate import tabulate  # It takes a tenth of a second to import, and most commands print no table.

    alignment = ["left" if column in text_columns else "right" for column in range(len(rows[0]))]
    return tabulate(rows, tablefmt="plain", colalign=alignment, disable_numparse=True)
