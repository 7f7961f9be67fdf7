"""Data sets whose images lie inside Parquet files or WebDataset's tar files.

They are unpacked once into the cache, under names of our own, and are then read like any folder.
"""

import itertools
import json
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from hierattn import files
from hierattn.captions.columns import IMAGE_COLUMNS, key_of
from hierattn.captions.readers import parquet
from hierattn.captions.sidecar_files import TEXT_SUFFIXES
from hierattn.captions.sidecar_text import captions_in
from hierattn.captions.split_names import split_mentioned
from hierattn.console import say
from hierattn.errors import UserError
from hierattn.images.finding import image_suffixes

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
MAX_MEMBER_BYTES = 1 << 29


class Sample(NamedTuple):
    image: bytes | None
    suffix: str
    cells: dict[str, Any]


def find_archives(root: Path) -> list[Path]:
    """A downloader writes a Parquet table beside each tar file, which holds no images and is passed over."""
    paths = [
        path for path in sorted(root.rglob("*")) if not any(p.startswith(".") for p in path.relative_to(root).parts)
    ]
    tars = [path for path in paths if path.name.lower().endswith(TAR_SUFFIXES)]
    return tars + [path for path in paths if path.suffix.lower() == ".parquet" and _image_column(path)]


def _image_column(path: Path) -> str | None:
    """Hugging Face stores an image as its `bytes` and its `path`, and other programs as the bytes alone."""
    with parquet.opened(path) as file:
        columns = [field.name for field in file.schema_arrow if "binary" in str(field.type)]
    named = [name for name in columns if name.lower() in ("image", "images", "img", "jpg", "png", "image_bytes")]
    if len(named or columns) > 1:
        raise UserError(f"{path}: the images could be in {' or '.join(named or columns)}; name one column image")
    return next(iter(named or columns), None)


def _parquet_samples(path: Path) -> Iterator[Sample]:
    column = str(_image_column(path))
    with parquet.opened(path) as file:
        for cells in parquet.rows_of(file):
            image = cells.pop(column)
            if isinstance(image, list):
                image = image[0] if len(image) == 1 else None
            yield Sample(image.get("bytes") if isinstance(image, dict) else image, ".jpg", cells)


def _tar_samples(path: Path) -> Iterator[Sample]:
    """A sample is the files whose names agree up to the first dot. No member is ever extracted by its own path."""

    def sample_of(member: tarfile.TarInfo) -> PurePosixPath:
        name = PurePosixPath(member.name)
        return name.parent / name.name.partition(".")[0]

    try:
        with tarfile.open(path) as archive:
            members = [m for m in archive if m.isfile() and not PurePosixPath(m.name).name.startswith(".")]
            for _, group in itertools.groupby(sorted(members, key=sample_of), sample_of):
                yield _tar_sample(archive, list(group), path)
    except (tarfile.TarError, EOFError, UnicodeDecodeError) as error:
        raise UserError(f"cannot read {path} as a WebDataset shard ({error})") from None


def _tar_sample(archive: Any, members: list[tarfile.TarInfo], path: Path) -> Sample:
    image, image_suffix, text, cells = None, ".jpg", None, {}
    for member in members:
        suffix = PurePosixPath(member.name).suffix.lower()
        if member.size > MAX_MEMBER_BYTES:
            raise UserError(f"{path}: {member.name} is over the limit of {MAX_MEMBER_BYTES:,} bytes")
        if suffix in image_suffixes() and image is None:
            image, image_suffix = archive.extractfile(member).read(), suffix
        elif suffix in TEXT_SUFFIXES:
            text = archive.extractfile(member).read().decode("utf-8-sig")
        elif suffix == ".json":
            content = files.parse_json(archive.extractfile(member).read().decode("utf-8-sig"), path / member.name)
            cells = content if isinstance(content, dict) else {}
    return Sample(image, image_suffix, cells if text is None else {"caption": captions_in(text) or ""})


def unpack(root: Path, archives: list[Path]) -> Path:
    """Returns a folder with the images and a metadata.jsonl. A new folder is made whenever an archive changes."""
    folder = files.cache_folder() / "unpacked" / files.digest(list(map(files.status_key, archives)))
    with files.lock(folder.with_suffix(".lock")):
        if not (folder / "metadata.jsonl").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            size = sum(path.stat().st_size for path in archives)
            files.check_free_space(folder, size, "set HIERATTN_CACHE to a larger disk")
            say(f"Unpacking {len(archives):,} files of {root} into {folder}.")
            rows = [row for number, path in enumerate(archives) for row in _unpack_one(path, root, folder, number)]
            files.write_text(folder / "metadata.jsonl", "".join(json.dumps(row, default=str) + "\n" for row in rows))
    return folder


def _unpack_one(path: Path, root: Path, folder: Path, number: int) -> Iterator[dict[str, Any]]:
    samples = _parquet_samples(path) if path.suffix.lower() == ".parquet" else _tar_samples(path)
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
