"""Data sets whose images lie inside Parquet or tar files. They are unpacked once into the cache."""

import base64
import contextlib
import io
import itertools
import json
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from hierattn.app.folders.columns import IMAGE_COLUMNS, is_split_column, key_of
from hierattn.app.folders.discovery import CAPTION_SUFFIXES
from hierattn.app.folders.mark_file import MARKS
from hierattn.app.folders.readers import parquet
from hierattn.app.folders.sidecar_text import captions_in
from hierattn.app.folders.webdataset import Members, group_members, suffix_of
from hierattn.data.datasets.report import ReadReport
from hierattn.data.datasets.split_names import split_mentioned
from hierattn.data.images.finding import image_suffixes
from hierattn.data.images.pixels import pixel_count
from hierattn.system import cache, files
from hierattn.system.console import say
from hierattn.system.errors import UserError

#: A change to how archives are unpacked gets a new version, so that the cache's earlier folders are not read.
FORMAT_VERSION = 2
TAR_SUFFIX = re.compile(r"\.(tar|tar\.gz|tgz)$", re.IGNORECASE)
MAX_MEMBER_BYTES = 1 << 29
#: The file that lists, in an unpacked folder, the members that belong to no sample.
UNUSED = ".unused.json"
#: Only a packed folder has such members: XMP sidecars, the record of drafts, and Google Takeout's files.
OF_A_FOLDER = re.compile(rf"\.xmp$|{re.escape(MARKS)}$|\.supplemental-|\(\d+\)\.json$", re.IGNORECASE)


class Sample(NamedTuple):
    image: bytes | None
    suffix: str
    cells: dict[str, Any]


def find_archives(root: Path) -> list[Path]:
    """A downloader writes a Parquet table beside each tar file, which holds no images and is passed over."""
    paths = [
        path for path in sorted(root.rglob("*")) if not any(p.startswith(".") for p in path.relative_to(root).parts)
    ]
    tars = [path for path in paths if TAR_SUFFIX.search(path.name)]
    return tars + [path for path in paths if path.suffix.lower() == ".parquet" and _image_column(path)]


def _image_bytes(cell: Any) -> bytes | None:
    """Hugging Face stores an image as its `bytes` and its `path`. Others store the bytes alone, or in base64."""
    if isinstance(cell, list):
        cell = cell[0] if len(cell) == 1 else None
    cell = cell.get("bytes") if isinstance(cell, dict) else cell
    if isinstance(cell, str):
        with contextlib.suppress(ValueError):
            return base64.b64decode(cell.rpartition("base64,")[2])
    return cell if isinstance(cell, bytes) else None


def _image_column(path: Path) -> str | None:
    with parquet.opened(path) as file:
        first = list(itertools.islice(parquet.rows_of(file), 16))
        columns = [
            column.name
            for column in file.schema_arrow
            if "binary" in str(column.type)
            or any(pixel_count(io.BytesIO(_image_bytes(row[column.name]) or b"")) for row in first)
        ]
    named = [name for name in columns if name.lower() in ("image", "images", "img", "jpg", "png", "image_bytes")]
    if len(named or columns) > 1:
        raise UserError(f"{path}: the images could be in {' or '.join(named or columns)}; name one column image")
    return next(iter(named or columns), None)


def _parquet_samples(path: Path) -> Iterator[Sample]:
    column = str(_image_column(path))
    with parquet.opened(path) as file:
        for cells in parquet.rows_of(file):
            yield Sample(_image_bytes(cells.pop(column)), ".jpg", cells)


@contextlib.contextmanager
def _opened_tar(path: Path) -> Iterator[tuple[tarfile.TarFile, list[tarfile.TarInfo]]]:
    """The archive, and its regular files that are not hidden."""
    try:
        with tarfile.open(path) as archive:
            names = ((member, PurePosixPath(member.name).name) for member in archive if member.isfile())
            yield archive, [member for member, name in names if name == MARKS or not name.startswith(".")]
    except (tarfile.TarError, EOFError, UnicodeDecodeError) as error:
        raise UserError(f"cannot read {path} as a tar file ({error})") from None


def _content(archive: Any, member: tarfile.TarInfo) -> bytes:
    if member.size > MAX_MEMBER_BYTES:
        raise UserError(f"{archive.name}: {member.name} is over the limit of {MAX_MEMBER_BYTES:,} bytes")
    return archive.extractfile(member).read()


def _is_shard(path: Path) -> bool:
    """True for a WebDataset shard, whose samples carry their captions. Any other tar file is a packed folder."""
    with _opened_tar(path) as (_, members):
        if any(OF_A_FOLDER.search(member.name) for member in members):
            return False
        samples, _ = group_members(members, path)
    described = sum(bool(sample.texts or sample.jsons) for sample in samples)
    return described > 1 or described == len(samples) == 1


def _shard_samples(path: Path, unused: list[str]) -> Iterator[Sample]:
    with _opened_tar(path) as (archive, members):
        samples, others = group_members(members, path)
        unused += [f"{path.name}/{member.name}" for member in others]
        for sample in samples:
            yield _shard_sample(archive, sample, path)


def _shard_sample(archive: tarfile.TarFile, members: Members, path: Path) -> Sample:
    image, cells = _content(archive, members.images[0]), {}
    for member in members.jsons:
        content = files.parse_json(_content(archive, member).decode("utf-8-sig"), path / member.name)
        cells = content if isinstance(content, dict) else {}
    for member in members.texts:  # The text is the caption, and the JSON file still gives the split.
        cells = {key: value for key, value in cells.items() if is_split_column(key, value)}
        cells["caption"] = captions_in(_content(archive, member).decode("utf-8-sig")) or ""
    return Sample(image, suffix_of(members.images[0]), cells)


def unpack(root: Path, archives: list[Path], report: ReadReport) -> Path:
    """The folder with the archives' images and captions. A new one is made whenever an archive changes."""
    name = files.digest([FORMAT_VERSION, [[str(path.absolute()), files.status_of(path)] for path in archives]])
    folder = cache.cached_folder(cache.UNPACKED, name, lambda empty: _unpack(root, archives, empty))
    for member in files.read_or_empty(folder / UNUSED, list):
        is_image = PurePosixPath(member).suffix.lower() in image_suffixes()
        report.leave_out("neither a sample's photograph nor its caption", member, int(is_image), int(not is_image))
    return folder


def _unpack(root: Path, archives: list[Path], folder: Path) -> None:
    size = sum(path.stat().st_size for path in archives)
    files.check_free_space(folder, size, "set HIERATTN_CACHE to a larger disk")
    say(f"Unpacking {len(archives):,} files of {root} into {folder}.")
    unused: list[str] = []
    if any(not TAR_SUFFIX.search(path.name) or _is_shard(path) for path in archives):
        rows = [
            row for number, path in enumerate(archives) for row in _unpack_samples(path, root, folder, number, unused)
        ]
        files.write_text(folder / "metadata.jsonl", "".join(json.dumps(row, default=str) + "\n" for row in rows))
    else:
        for path in archives:
            below = TAR_SUFFIX.sub("", path.relative_to(root).as_posix()) if len(archives) > 1 else ""
            _unpack_folder(path, folder / below)
    files.write_json(folder / UNUSED, unused, None)


def _unpack_samples(path: Path, root: Path, folder: Path, number: int, unused: list[str]) -> Iterator[dict[str, Any]]:
    """Writes the images under names of our own, and yields their rows."""
    samples = _shard_samples(path, unused) if TAR_SUFFIX.search(path.name) else _parquet_samples(path)
    split = next(filter(None, map(split_mentioned, reversed(path.relative_to(root).parts))), None)
    (folder / f"{number:05}").mkdir()
    for place, sample in enumerate(samples):
        name = f"{number:05}/{number:05}-{place:06}{sample.suffix}"
        if sample.image:
            (folder / name).write_bytes(sample.image)
        # The archive's own names for the image would compete with ours.
        cells = {
            key: x for key, x in sample.cells.items() if key_of(key) not in IMAGE_COLUMNS and not isinstance(x, bytes)
        }
        yield {"file_name": name} | ({"split": split} if split else {}) | cells


def _unpack_folder(path: Path, folder: Path) -> None:
    """Writes the images and caption files under their own names, which a caption file may use."""
    wanted = {*image_suffixes(), *CAPTION_SUFFIXES, ".xmp", ".caption"}
    with _opened_tar(path) as (archive, members):
        for member in members:
            parts = [part for part in re.split(r"[/\\]", member.name) if part.strip(". ")]  # None leads upwards.
            target = folder.joinpath(*parts)
            if suffix_of(member) in wanted and target.is_relative_to(folder):
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(_content(archive, member))
