"""Reads users' text files, and writes ours so that a crash leaves either the old file or the whole new one."""

import contextlib
import glob
import hashlib
import json
import os
import re
import shutil
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from hierattn.system.errors import UserError


def read_text(path: Path) -> str:
    """UTF-8, with or without a byte-order mark, with any line ending."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UserError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result = dict(pairs)
        if len(result) < len(pairs):
            keys = sorted(key for key, _ in pairs)
            twice = next(a for a, b in zip(keys, keys[1:], strict=False) if a == b)
            raise UserError(f"{path}: the key {twice!r} appears twice in one object")
        return result

    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        line = error.lineno + first_line - 1
        raise UserError(f"{path}, line {line}: not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise UserError(f"{path}: the JSON nests too deeply or holds too long a number") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def read_versioned(path: Path, newest: int, *required: str, **kinds: Any) -> dict[str, Any]:
    """One of our own JSON files, all of which carry `format_version`. `kinds` gives further keys with their types."""
    content = read_json(path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{path} has no format_version, so hierattn did not write it")
    if version > newest:
        raise UserError(f"{path} has format {version} and we read up to {newest}; upgrade hierattn")
    if absent := [key for key in (*required, *kinds) if key not in content]:
        raise UserError(f"{path} is damaged: it lacks {absent[0]}")
    if wrong := [key for key, kind in kinds.items() if not isinstance(content[key], kind)]:
        raise UserError(f"{path} is damaged: its {wrong[0]} cannot be {content[wrong[0]]!r:.60}")
    return content


def _scratch_for(path: Path) -> Path:
    """A name may have only 255 bytes, so a long one is cut."""
    return path.with_name(f".{path.name[:50]}.{os.getpid()}-{threading.get_native_id()}.partial")


def version_of(path: Path) -> tuple[int, ...]:
    """It changes whenever the file is written or replaced, and is empty if there is no file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


def replace_if_unchanged(
    path: Path, content: bytes, version: tuple[int, ...], keeps_date: bool = False
) -> tuple[int, ...] | None:
    """Writes a file that a person may be editing. Returns its new version, or None if it no longer had `version`.

    The file keeps its owner, permissions and extended attributes, and a link to it stays a link.
    """
    path = Path(os.path.realpath(path))
    scratch, before = _scratch_for(path), path.stat() if path.exists() else None
    try:
        _write_to_disk(scratch, content, "wb")
        can_be_swapped = before is None or _copy_attributes(path, before, scratch)
        if before and keeps_date:
            os.utime(scratch, ns=(before.st_atime_ns, before.st_mtime_ns))
        written = version_of(scratch)
        if version_of(path) != version:
            return None
        if can_be_swapped:
            scratch.replace(path)
            return written
        _overwrite(path, content, scratch)
        if before and keeps_date:
            with contextlib.suppress(PermissionError):  # Only a file's owner may set its date.
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return version_of(path)
    finally:
        scratch.unlink(missing_ok=True)


def _write_to_disk(path: Path, content: bytes, mode: str) -> None:
    with path.open(mode) as stream:
        stream.write(content)
        stream.truncate()
        stream.flush()
        os.fsync(stream.fileno())


def _copy_attributes(path: Path, status: os.stat_result, scratch: Path) -> bool:
    """False if a new file cannot be made just like the old one. Python reads extended attributes only on Linux."""
    if status.st_nlink > 1 or not hasattr(os, "listxattr"):
        return False
    try:
        os.chown(scratch, status.st_uid, status.st_gid)
    except OSError:
        return False
    shutil.copystat(path, scratch)
    os.utime(scratch)
    return True


def _overwrite(path: Path, content: bytes, scratch: Path) -> None:
    """Writes into the file itself. A kill could tear that, so a whole copy lies beside it until it is done."""
    path.open("rb+").close()  # A file that may not be written is refused before that copy is left.
    whole = scratch.replace(path.with_name(f"{path.name[:50]}.{os.getpid()}.recovered"))
    _write_to_disk(path, content, "rb+")
    whole.unlink()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that takes the place of `path` once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = _scratch_for(path)
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def refuse_undecodable(path: Path) -> None:
    """TensorFlow can write only to a path that is UTF-8."""
    if re.search("[\ud800-\udfff]", str(path.absolute())):
        raise UserError(f"the path {path.absolute()} is not UTF-8, so TensorFlow cannot write there; rename it")


def check_writable(path: Path, is_folder: bool = False) -> None:
    """A command calls this before its work, so that no result is lost for want of a place to write it."""
    if path.exists() and path.is_dir() != is_folder:
        raise UserError(f"cannot write {path}: it is a {'file' if is_folder else 'folder'}")
    if path.exists() and not (os.access(path, os.W_OK) and (is_folder or path.is_file())):
        raise UserError(f"cannot write {path}: it is read-only, or not a regular file")
    try:
        _try_creating_in(path if is_folder else path.absolute().parent)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def _try_creating_in(folder: Path) -> None:
    """It tries once. On Windows, `tempfile` would retry a refusal for hours (CPython issue 66305)."""
    nearest = next(place for place in (folder.absolute(), *folder.absolute().parents) if os.path.exists(place))
    probe = nearest / f".hierattn-{uuid.uuid4().hex}"
    os.close(os.open(probe, os.O_CREAT | os.O_EXCL | os.O_WRONLY))
    probe.unlink()


def can_create_in(folder: Path) -> bool:
    """The folder itself need not exist yet."""
    try:
        _try_creating_in(folder)
    except OSError:
        return False
    return True


def check_free_space(folder: Path, size: int, advice: str) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise UserError(f"{folder} has only {free / 1e9:.2f} GB free; {advice}")


def remove_partial(folder: Path, name: str = "*") -> None:
    """Deletes what a killed `replacing` left. The caller holds the lock on those files."""
    for scratch in folder.rglob(f".{name}.*.partial"):
        scratch.unlink(missing_ok=True)


def remove_partial_file(path: Path) -> None:
    """The same for one file, without a search of the folders below it."""
    for scratch in path.parent.glob(f".{glob.escape(path.name[:50])}.*.partial"):
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        # A path that is not UTF-8 holds lone surrogates. With this escape, JSON reads them back as they were.
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def json_text(content: Any, indent: int | None = 1) -> str:
    return json.dumps(content, indent=indent, ensure_ascii=False) + "\n"


def write_json(path: Path, content: Any, indent: int | None = 1) -> None:
    write_text(path, json_text(content, indent))


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    hasher = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            hasher.update(block)
    return hasher.hexdigest()[:16]


def status_of(path: Path) -> list[int]:
    """It changes with the file's content, also where a program has put the file's date back."""
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def read_or_empty(path: Path, kind: type) -> Any:
    """For a JSON file that can be made again. The result is empty if the file is absent or damaged."""
    with contextlib.suppress(UserError):
        if isinstance(content := read_json(path), kind):
            return content
    return kind()


def lock(path: Path) -> filelock.BaseFileLock:
    """A lock held by the operating system, so it ends with its process."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():  # On Windows, filelock would take a refusal for a busy lock, and wait for ever.
        _try_creating_in(path.parent)
    return filelock.FileLock(path)
