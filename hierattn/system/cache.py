"""The cache folder. This module alone decides where its entries lie, checks them, and evicts them.

Every entry has a checksum, and one that is lost or damaged is made again. A cache that cannot be written costs time,
and stops no job.
"""

import contextlib
import errno
import functools
import hashlib
import json
import os
import shutil
import tempfile
import threading
import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hierattn.system import files
from hierattn.system.console import say
from hierattn.system.errors import UserError

LIMIT_VARIABLE, USUAL_LIMIT_GIGABYTES = "HIERATTN_FEATURE_CACHE_GB", 5.0
#: A kind's size is checked whenever this share of its limit has been added, and is then cut to leave as much.
SLACK = 0.02
#: A job may read from a folder for hours, so a folder that was used this recently is not evicted.
IN_USE_SECONDS = 24 * 3600
#: The file that lists the digests of a cached folder's other files. It is written last.
CHECKSUMS = ".checksums.json"
#: A small write counts as this many bytes, which keeps the tally of writes short.
LEAST_COUNTED = 1024


@dataclass(frozen=True)
class Kind:
    """One kind of entry, which has a folder of its own in the cache."""

    name: str
    purpose: str
    pattern: str = "[!.]*"  # It matches the entries in that folder.

    @property
    def folder(self) -> Path:
        return cache_folder() / self.name


FEATURES = Kind("features", "what encoders found in pictures", "*/*.safetensors")
NETWORKS = Kind("networks", "models converted for OpenVINO")
UNPACKED = Kind("unpacked", "images from tar and Parquet files")
SCENES = Kind("scenes", "the demo's drawn data set")
THUMBNAILS = Kind("thumbnails", "tiny pictures, to find near copies")
DIGESTS = Kind("digests", "digests of files and pictures")
CAPTIONED = Kind("captioned", "the picture that each caption was first seen with")
#: Runs train on these, so they are stored data. They carry their own checksums, and are never evicted or cleared.
RECORDS = Kind("records", "the TFRecords that runs train on")
DISPOSABLE = (FEATURES, NETWORKS, UNPACKED, SCENES, THUMBNAILS, DIGESTS, CAPTIONED)


def cache_folder() -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("HIERATTN_CACHE") or base / "hierattn").absolute()


def limit_in_bytes(kind: Kind) -> int:
    text = os.environ.get(LIMIT_VARIABLE) if kind is FEATURES else None
    with contextlib.suppress(ValueError, OverflowError):
        if (gigabytes := float(text or USUAL_LIMIT_GIGABYTES)) >= 0:
            return int(1e9 * gigabytes)
    raise UserError(f"{LIMIT_VARIABLE} must be a number of gigabytes, not {text!r:.60}")


class CacheEntry(NamedTuple):
    used: float  # When it was last written or read.
    size: int
    path: Path


def entries(kind: Kind) -> list[CacheEntry]:
    found = []
    for path in kind.folder.glob(kind.pattern):
        with contextlib.suppress(OSError):  # Another process may be evicting it.
            parts = [part for part in path.rglob("*") if part.is_file()] if path.is_dir() else [path]
            found.append(CacheEntry(path.stat().st_mtime, sum(part.stat().st_size for part in parts), path))
    return found


def clear() -> None:
    for kind in DISPOSABLE:
        shutil.rmtree(kind.folder, ignore_errors=True)


def _evict(kind: Kind, size: int) -> None:
    """Removes the entries that have gone unused for longest, until `size` more bytes fit within the limit."""
    limit, total = limit_in_bytes(kind), size
    for entry in sorted(entries(kind), reverse=True):
        total += entry.size
        if total <= limit * (1 - SLACK):
            continue
        if not entry.path.is_dir():
            entry.path.unlink(missing_ok=True)
        elif time.time() - entry.used > IN_USE_SECONDS:
            shutil.rmtree(entry.path, ignore_errors=True)


#: For each tally, the bytes that this process may add before it checks the size again.
_room: dict[Path, float] = {}


def _make_room(kind: Kind, size: int) -> None:
    """Listing a full cache takes a second, so a new process first reads what others have added since the last check."""
    limit, size = limit_in_bytes(kind), max(size, LEAST_COUNTED)
    tally = kind.folder / f".added-towards-{limit}"
    if tally not in _room:
        with contextlib.suppress(OSError, ValueError):
            _room[tally] = limit * SLACK - sum(map(int, tally.read_bytes().split()))
    if size > _room.get(tally, 0):
        _evict(kind, size)
        _room[tally] = limit * SLACK
        for earlier in kind.folder.glob(".added-towards-*"):
            earlier.unlink(missing_ok=True)
    _room[tally] -= size
    kind.folder.mkdir(parents=True, exist_ok=True)
    with tally.open("ab") as stream:
        stream.write(b"%d\n" % size)


def _note_use(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)


def read_bytes(kind: Kind, name: str) -> bytes | None:
    """What `write_bytes` stored, or None if it is absent or damaged."""
    try:
        stored = (kind.folder / name).read_bytes()
    except OSError:
        return None
    checksum, content = stored[:32], stored[32:]
    _note_use(kind.folder / name)
    return content if hashlib.sha256(content).digest() == checksum else None


def write_bytes(kind: Kind, name: str, content: bytes) -> None:
    with contextlib.suppress(OSError):
        _make_room(kind, len(content))
        with files.replacing(kind.folder / name) as scratch:
            scratch.write_bytes(hashlib.sha256(content).digest() + content)


class Notes:
    """Small JSON values about the files of one folder. A new value adds a line, so it costs the same at any size."""

    def __init__(self, kind: Kind, path: Path) -> None:
        self._kind, self._path, self._lock = kind, path, threading.Lock()
        self._values: dict[str, Any] = {}
        lines = []
        with contextlib.suppress(OSError):
            lines = path.read_bytes().splitlines()
            _note_use(path)
        for line in lines:
            checksum, _, text = line.partition(b" ")
            if checksum == b"%08x" % zlib.crc32(text) and text:
                key, value = json.loads(text)
                self._values[key] = value
        if len(lines) > 2 * len(self._values) + 100:  # Most lines have been superseded.
            with contextlib.suppress(OSError), files.replacing(path) as scratch:
                scratch.write_bytes(b"".join(self._line(key) for key in self._values))

    def _line(self, key: str) -> bytes:
        text = json.dumps([key, self._values[key]]).encode()
        return b"\n%08x %s" % (zlib.crc32(text), text)

    def get(self, key: str) -> Any:
        return self._values.get(key)

    def put(self, key: str, value: Any) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._values[key] = value
            line = self._line(key)
            _make_room(self._kind, len(line))
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as stream:
                stream.write(line)


def notes_beside(kind: Kind, path: Path, topic: str = "") -> Notes:
    """The notes on the folder that holds `path`. They are read once in a process."""
    places = os.environ.get("HIERATTN_CACHE"), os.environ.get("XDG_CACHE_HOME")
    return _notes(kind, os.path.dirname(os.path.abspath(path)), topic, places)


@functools.cache
def _notes(kind: Kind, folder: str, topic: str, places: object) -> Notes:
    """`places` only keeps the notes of different caches apart."""
    return Notes(kind, kind.folder / f"{files.digest([folder, topic])}.notes")


def file_digest(path: Path) -> str:
    """As `files.file_digest`, but the file is read again only once its size or times have changed."""
    notes, status = notes_beside(DIGESTS, path), files.status_of(path)
    known = notes.get(path.name)
    if not known or known[0] != status:
        notes.put(path.name, known := [status, files.file_digest(path)])
    return known[1]


def file_digests(paths: Iterable[Path]) -> dict[Path, str]:
    """The digest of each file that can be read. Whoever opens one of the others will name it."""
    found = {}
    for path in paths:
        with contextlib.suppress(OSError):
            found[path] = file_digest(path)
    return found


def cached_folder(kind: Kind, name: str, fill: Callable[[Path], None]) -> Path:
    """A folder of files that belong together. `fill` writes them into an empty folder, if the cache lacks them."""
    folder, spare = kind.folder / name, _spare_folder(kind) / name
    for place in (folder, spare):
        if _is_whole(place):
            _note_use(place)
            return place
    if files.can_create_in(kind.folder):
        try:
            _fill(folder, fill)
        except OSError as error:
            is_same_disk = kind.folder.stat().st_dev == os.stat(tempfile.gettempdir()).st_dev
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            if is_same_disk:
                raise UserError(
                    f"the disk that holds {kind.folder} is full; free some space, or set HIERATTN_CACHE to a folder on "
                    "another disk"
                ) from None
        else:
            with contextlib.suppress(OSError):
                _evict(kind, 1)
            return folder
    say(f"The disk that holds {kind.folder} is full or read-only, so this work lasts only as long as the process.")
    _fill(spare, fill)
    return spare


@functools.cache
def _temporary_cache() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="hierattn-", ignore_cleanup_errors=True)


def _spare_folder(kind: Kind) -> Path:
    return Path(_temporary_cache().name, files.digest(str(kind.folder)))


def _is_whole(folder: Path) -> bool:
    listed = files.read_or_empty(folder / CHECKSUMS, dict)
    found = file_digests(folder / name for name in listed)
    return bool(listed) and all(found.get(folder / name) == digest for name, digest in listed.items())


def _fill(folder: Path, fill: Callable[[Path], None]) -> None:
    with files.lock(folder.with_name(f".{folder.name}.lock")):
        if _is_whole(folder):  # Another process filled it while this one waited.
            return
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            fill(folder)
            digests = file_digests(path for path in sorted(folder.rglob("*")) if path.is_file())
            files.write_json(folder / CHECKSUMS, {x.relative_to(folder).as_posix(): digests[x] for x in digests}, None)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise


def records_folder(name: str) -> Path:
    """Where the records of this name are, or are to be made."""
    if os.path.exists(RECORDS.folder / name / "manifest.json") or files.can_create_in(RECORDS.folder):
        return RECORDS.folder / name
    return _lasting_spare_folder(RECORDS.folder) / name


@functools.cache
def _lasting_spare_folder(instead_of: Path) -> Path:
    """Records take hours to make, so this folder outlasts the process."""
    folder = Path(tempfile.mkdtemp(prefix="hierattn-records-"))
    say(f"{instead_of} cannot be written, so the records go into {folder}. HIERATTN_CACHE names a better place.")
    return folder
