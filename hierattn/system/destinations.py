"""The one check before a command writes where the user says: it replaces only its own kind of output."""

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from hierattn.system import files
from hierattn.system.errors import UserError

#: The file that describes an export for OpenVINO or for peft.
PORTABLE_INDEX = "export.json"


@dataclass(frozen=True)
class Output:
    """A kind of output. `is_ours` says whether an existing file or folder is one."""

    name: str
    is_ours: Callable[[Path], bool]
    is_folder: bool = False


def check_destination(path: Path, output: Output, inputs: Iterable[Path | str | None] = ()) -> None:
    """A command calls this before any work. `inputs` are the files that it reads, and its other outputs."""
    files.check_writable(path, output.is_folder)
    for other in map(Path, filter(None, inputs)):
        is_same = path.samefile(other) if path.exists() and other.exists() else other.name == path.name
        if is_same and (path.exists() or os.path.realpath(path) == os.path.realpath(other)):
            raise UserError(
                f"writing {output.name} would overwrite {path}, which this command uses; choose another name"
            )
    is_empty = not path.exists() or (not any(path.iterdir()) if output.is_folder else not path.stat().st_size)
    if not is_empty and not output.is_ours(path):
        raise UserError(f"{path} exists, and is not {output.name}, so it is not overwritten; choose another name")


@contextlib.contextmanager
def replacing_folder(folder: Path, output: Output) -> Iterator[Path]:
    """Yields an empty folder that takes the place of `folder` once it is whole."""
    check_destination(folder, output)
    scratch, old = (folder.with_name(f".{folder.name}.{state}") for state in ("new", "old"))
    for leftover in (scratch, old):
        shutil.rmtree(leftover, ignore_errors=True)
    scratch.mkdir(parents=True)
    yield scratch
    if folder.exists():
        folder.rename(old)
    scratch.rename(folder)
    shutil.rmtree(old, ignore_errors=True)


def _begins_with(*parts: bytes) -> Callable[[Path], bool]:
    """A test of whether the top of a file holds all the parts."""

    def test(path: Path) -> bool:
        with path.open("rb") as stream:
            top = stream.read(600)
        return all(part in top for part in parts)

    return test


def _is_results_file(path: Path) -> bool:
    """Other programs and people write COCO results too, so the file must be spaced exactly as ours are."""
    try:
        items = json.loads(text := files.read_text(path))
    except (UserError, ValueError, RecursionError):
        return False
    if not (isinstance(items, list) and all(isinstance(x, dict) and list(x) == ["image_id", "caption"] for x in items)):
        return False
    return text == files.json_text(items)


def _is_export(folder: Path) -> bool:
    """The folder is replaced whole, so it may hold nothing but a SavedModel with our format's version."""
    graph, names = folder / "saved_model.pb", {path.name for path in folder.glob("[!.]*")}
    has_no_others = names <= {"saved_model.pb", "fingerprint.pb", "variables", "assets"}
    return has_no_others and graph.is_file() and b"format_version" in graph.read_bytes()


def _is_untouched_export(kind: str) -> Callable[[Path], bool]:
    """A test of whether a folder holds only the files that its index lists, as they were written."""

    def test(folder: Path) -> bool:
        index = files.read_or_empty(folder / PORTABLE_INDEX, dict)
        others = [path for path in folder.iterdir() if path.name not in (PORTABLE_INDEX, "__pycache__")]
        if index.get("kind") != kind or not all(map(Path.is_file, others)):
            return False
        return {path.name: files.file_digest(path) for path in others} == index.get("files")

    return test


def _is_versioned_json(path: Path) -> bool:
    return "format_version" in files.read_or_empty(path, dict)


def _is_records_folder(folder: Path) -> bool:
    """Other files may lie beside records, as long as none has the name of one of ours."""
    indexes = [*folder.glob("manifest.json"), *folder.glob("*-[0-9][0-9][0-9][0-9][0-9].json")]
    shards = folder.glob("*-[0-9][0-9][0-9][0-9][0-9].tfrecord")
    is_begun = (folder / ".locks").is_dir()  # A kill can leave a shard without its index.
    return all(map(_is_versioned_json, indexes)) and all(is_begun or s.with_suffix(".json") in indexes for s in shards)


#: The caption store reads the file before any work, and refuses one that is not a table of captions.
CAPTION_TABLE = Output("a table of captions", Path.is_file)
ANY_FOLDER = Output("a folder", Path.is_dir, is_folder=True)
CAPTION_PAGE = Output("a page of captions", _begins_with(b"<!doctype html>", b"<title>Captions and attention</title>"))
CHECK_PAGE = Output("a page from check", _begins_with(b"<!doctype html>", b"<title>Captions to check</title>"))
COMPARISON_PAGE = Output(
    "a page that compares runs", _begins_with(b"<!doctype html>", b"<title>Where the runs differ most</title>")
)
PICTURE = Output("a picture that hierattn drew", _begins_with(b"\x89PNG", b"Software\0Matplotlib"))
RESULTS = Output("a results file from evaluate", _is_results_file)
EXPORT = Output("a SavedModel from hierattn", _is_export, is_folder=True)
ENGINE_EXPORT = Output("an unchanged export for OpenVINO", _is_untouched_export("openvino"), is_folder=True)
ADAPTERS = Output("an unchanged export for peft", _is_untouched_export("peft"), is_folder=True)
RECORDS = Output("a folder that records can share", _is_records_folder, is_folder=True)
TABLE = Output("a table from a study", _is_versioned_json)
TABLES_PAGE = Output("the tables from a study", _begins_with(b"Scores are times 100, with 95% bootstrap intervals"))
