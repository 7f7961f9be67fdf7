"""METEOR 1.5, from pycocoevalcap's jar.

We talk to the jar ourselves: the package's wrapper hangs when Java fails or a caption holds `|||`,
and cannot set the locale.
"""

import atexit
import functools
import shutil
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import ParamSpec, TypeVar

import numpy as np
import pycocoevalcap.meteor.meteor

from hierattn.system.console import say

P = ParamSpec("P")
T = TypeVar("T")
#: Seconds to wait for any one answer, the first of which loads a 60 MB paraphrase table.
PATIENCE = 300
NO_JAVA = "No working Java was found, so METEOR is skipped; the other scores need no Java."


def has_java() -> bool:
    return (program := shutil.which("java")) is not None and _works(program)


@functools.cache
def _works(program: str) -> bool:
    """macOS has a `java` that only says how to install one."""
    try:
        answer = subprocess.run([program, "-version"], capture_output=True, stdin=subprocess.DEVNULL, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return answer.returncode == 0 and b"version" in answer.stderr + answer.stdout


@functools.cache
def _jar() -> subprocess.Popen[str]:
    jar = Path(pycocoevalcap.meteor.meteor.__file__).with_name("meteor-1.5.jar")
    # The jar finds its table through a URL, which breaks on a path with spaces, so we name the table.
    command = ["java", "-Xmx2G", "-XX:+UseSerialGC", "-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8",
               "-jar", jar.name, "-", "-", "-stdio", "-l", "en", "-norm", "-a", "data/paraphrase-en.gz"]  # fmt: skip
    process = subprocess.Popen(
        command,
        cwd=jar.parent,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        encoding="utf-8",
    )
    atexit.register(process.kill)
    return process


def _ask(fields: Sequence[str], answers: int = 1) -> list[str]:
    process = _jar()
    assert process.stdin and process.stdout
    watchdog = threading.Timer(PATIENCE, process.kill)
    watchdog.daemon = True
    watchdog.start()
    try:
        process.stdin.write(" ||| ".join(" ".join(field.replace("|||", " ").split()) for field in fields) + "\n")
        process.stdin.flush()
        return [process.stdout.readline().strip() for _ in range(answers)]
    finally:
        watchdog.cancel()


def _statistics(references: Mapping[str, list[str]], candidates: Mapping[str, str]) -> list[str]:
    """Each image's match counts."""
    return [_ask(["SCORE", *references[image], caption])[0] for image, caption in candidates.items()]


def _evaluate(counts: Sequence[str]) -> list[float]:
    """The score of each, and then of all together."""
    return [float(answer) for answer in _ask(["EVAL", *counts], len(counts) + 1)]


def _or_none(measure: Callable[P, T]) -> Callable[P, T | None]:
    """Returns the result, or None if Java is absent or fails."""

    @functools.wraps(measure)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> T | None:
        try:
            return measure(*arguments, **keywords) if has_java() else None
        except (OSError, ValueError, IndexError):
            say("Java stopped or gave no answer, so METEOR is skipped. It needs a working `java` and 2 GB of memory.")
            _jar.cache_clear()
            return None

    return guarded


@_or_none
def start_loading() -> None:
    """The jar takes seconds to load its table, which it can do while the caller works."""
    _jar()


@_or_none
def of_weighted_sets(
    references: Mapping[str, list[str]], candidates: Mapping[str, str], weights: np.ndarray
) -> list[float]:
    """METEOR for each row of `weights` `[set, image]`, which says how often an image counts."""
    counts = np.array([line.split() for line in _statistics(references, candidates)], float)
    # Two lengths come first and the matches last. In a sum, the jar counts no chunk for a perfect match.
    chunks = counts[:, -3]
    perfect = (counts[:, :2] == counts[:, -2:]).all(1) & (chunks == 1)
    counts[:, -3] = np.where(perfect, 0, chunks)
    return _evaluate([" ".join(f"{value:.1f}" for value in row) for row in weights @ counts])[:-1]


@_or_none
def meteor(references: Mapping[str, list[str]], candidates: Mapping[str, str]) -> float:
    """The METEOR score, from 0 to 1."""
    return _evaluate(_statistics(references, candidates))[-1]
