"""Asks ExifTool for a file's tags, and has it change them. One long-lived process serves all requests.

ExifTool runs as a program of its own, so its licence does not bind this package. It works on a copy under a name of
ours, and never sees a person's file or its name.
"""

import atexit
import base64
import contextlib
import json
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from hierattn.app.folders.descriptions.metadata import decode
from hierattn.system.errors import UserError

#: A real photograph takes well under a second.
PATIENCE_SECONDS = 120
#: Every tag as it is stored, with its group: repeated, unknown and binary ones too, but none that is only derived.
READ_ALL = ("-json", "-a", "-G1:4", "-n", "-u", "-b", "-e", "--System:all", "-charset", "iptc=utf8")
#: Each tag's name, such as `IFD0:Artist`, and its value.
Tags = list[tuple[str, str]]


class MetadataError(UserError):
    """One file's metadata cannot be written. That file is left as it was."""


def require_exiftool() -> str:
    if not (program := shutil.which("exiftool")):
        raise UserError(
            "writing XMP needs ExifTool; install it with apt install libimage-exiftool-perl, "
            "with brew install exiftool, or from https://exiftool.org"
        )
    return program


class _Process:
    """pyexiftool waits for ever for a process that has died, and on Linux ties the process to the thread that started
    it. So one lasting thread talks to it, while the caller watches."""

    def __init__(self) -> None:
        self._tool: Any = None
        self._thread, self._lock = ThreadPoolExecutor(1), threading.Lock()
        atexit.register(self._stop)

    def _start(self) -> Any:
        import exiftool

        config, options = Path(__file__).with_name("exiftool.config"), ["-charset", "filename=utf8"]
        tool = exiftool.ExifTool(require_exiftool(), options, config_file=config, encoding="utf-8")
        try:
            tool.run()
        except (exiftool.exceptions.ExifToolException, RuntimeError) as error:
            raise UserError(f"ExifTool does not start ({error})") from None
        return tool

    def _stop(self) -> None:
        if self._tool and (process := self._tool._process):
            process.kill()
            process.wait()
            for pipe in (process.stdout, process.stderr):  # This ends pyexiftool's wait.
                pipe.close()
            self._tool._flag_running_false()
        self._tool = None

    def run(self, *arguments: str) -> tuple[bytes, str]:
        """The output and the complaints of one command."""
        with self._lock:
            if not self._tool or self._tool._process.poll() is not None:
                self._stop()
                self._tool = self._thread.submit(self._start).result()
            tool, deadline = self._tool, time.monotonic() + PATIENCE_SECONDS
            answer = self._thread.submit(tool.execute, *arguments, raw_bytes=True)
            try:
                while not wait([answer], 0.2).done:
                    if tool._process.poll() is not None or time.monotonic() > deadline:
                        raise MetadataError("ExifTool did not finish with it")
            except BaseException:
                self._stop()
                wait([answer], 5)
                raise
            return answer.result(), " ".join(tool.last_stderr.decode(errors="replace").split())


_process = _Process()


@contextlib.contextmanager
def working_copy(content: bytes, suffix: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "file" + re.sub(r"[^.a-z0-9]", "", suffix.lower()))
        copy.write_bytes(content)
        yield copy


def read_tags(copy: Path) -> Tags:
    output, _ = _process.run(*READ_ALL, os.fspath(copy))
    found = json.loads(output.decode(errors="replace"), parse_int=str, parse_float=str)[0] if output.strip() else {}
    # The second of two tags with one name is called Group:Copy1:Name.
    named = ((key.split(":"), value) for key, value in found.items() if key != "SourceFile")
    return [(f"{key[0]}:{key[-1]}", value if isinstance(value, str) else json.dumps(value)) for key, value in named]


def text_of(value: str) -> str:
    """ExifTool gives a value that is not valid UTF-8 in base64."""
    if re.fullmatch(r"base64:([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?", value):
        return decode(base64.b64decode(value.removeprefix("base64:")))
    return value.partition("\0")[0].strip()


def write_tags(copy: Path, values: Mapping[str, str | None]) -> None:
    """None deletes a tag, and an empty text leaves it blank."""
    assignments = []
    for tag, text in values.items():
        # Every sign is written as a numbered character, so that ExifTool takes none of the text as its own syntax.
        escaped = "".join(c if c.isascii() and c.isalnum() else f"&#{ord(c)};" for c in text or "")
        assignments.append(f"-{tag}^=" if text == "" else f"-{tag}={escaped}")
    _, complaint = _process.run("-E", "-overwrite_original", *assignments, os.fspath(copy))
    if "Error" in complaint or "is not defined" in complaint:
        raise MetadataError(f"ExifTool cannot write its metadata ({complaint.replace(f' - {copy}', ''):.200})")
