"""`hierattn COMMAND`, and the entry of each script in tools/."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from hierattn.cli.version import PrintVersion
from hierattn.system.errors import Stopped, UserError
from hierattn.system.runtime import set_environment

COMMANDS = {
    "train": "train a captioner, from photographs to a SavedModel",
    "prepare": "extract features into TFRecords",
    "caption": "caption photographs with a pretrained model or a trained run",
    "check": "list first the captions that are most likely wrong, with the doubtful words marked",
    "review": "correct a folder's drafts on a web page, and have the model learn from that",
    "serve": "caption photographs over HTTP, and on a web page",
    "evaluate": "score a run on a split",
    "compare": "set runs' scores side by side, with paired intervals",
    "export": "write a SavedModel that takes JPEG or PNG bytes, OpenVINO's files, or adapters for peft",
    "distill": "train a quick captioner on a teacher's captions of your photographs",
    "score": "score a file of captions against references",
    "train_detector": "train the Faster R-CNN that gives the paper's local features",
    "import_original": "turn a checkpoint of Yan et al.'s code into a run",
    "study": "compare your own variants over a grid and seeds, and write tables for a paper",
    "reproduce": "run the papers' tables, with intervals and verdicts",
    "benchmark": "time training, extraction and captioning beside their peers",
    "cache": "show what the cache holds, or clear it",
}


def _stop(number: int, _: Any) -> NoReturn:
    raise Stopped(number)


def _explain(error: BaseException) -> str | None:
    """One line for a fault of the input or the machine. None for a fault of ours, which keeps its traceback."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Finished work is kept"
    if isinstance(error, UnicodeEncodeError):
        return f"{error.object!a:.300} is not valid UTF-8; rename it"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}. Finished work is kept"
    if type(error).__name__ in ("ResourceExhaustedError", "PermissionDeniedError") or "File too large" in str(error):
        return (
            f"out of disk or memory, or not allowed to write: {getattr(error, 'message', error)}. Finished work is kept"
        )
    if type(error).__name__ in ("UnavailableError", "AbortedError", "CancelledError") and "TF_CONFIG" in os.environ:
        return "another worker has stopped; start all of them again to carry on"
    return None


def main(arguments: Sequence[str] | None = None, command: str | None = None) -> int:
    """With a `command`, the arguments are that command's own."""
    parser = argparse.ArgumentParser(description=COMMANDS[command] if command else "Image captioning in TensorFlow.")
    parsers = {command: parser}
    if command is None:
        parser.add_argument("--version", action=PrintVersion, nargs=0, help="also TensorFlow's and Keras's")
        choice = parser.add_subparsers(required=True, metavar="COMMAND")
        parsers = {
            name: choice.add_parser(
                name, aliases=[name.replace("_", "-")] if "_" in name else [], help=text, description=text
            )
            for name, text in COMMANDS.items()
        }
    for name, own in parsers.items():
        module = importlib.import_module(f"hierattn.cli.{name}")
        module.arguments(own)
        own.set_defaults(action=module.run)
    options = parser.parse_args(arguments)
    for stream in (sys.stdout, sys.stderr):  # A caption or a file name never stops the output.
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace", encoding=None if stream.isatty() else "utf-8")
    before = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        set_environment()
        status = options.action(options) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # The reader, such as head, has had enough. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Stopped as stop:
        print("Stopped. The same command carries on from here.", file=sys.stderr)
        return 128 + stop.signal_number
    except Exception as error:
        if (message := _explain(error)) is None:
            raise
        print("error:", *message.split("\n"), file=sys.stderr)
        return 1
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
