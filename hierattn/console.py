"""Messages and progress go to standard error, so that standard output holds only results."""

import sys
from collections.abc import Sequence

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress(label: str, total: int, done: int = 0, unit: str = "step", shown: bool = True) -> tqdm:
    """A bar with the time left. In a log file it is redrawn only twice a minute."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        file=sys.stderr,
        mininterval=interval,
        maxinterval=60,
        smoothing=0.05,
        dynamic_ncols=True,
        disable=not shown,
    )


def listing(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def table(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
