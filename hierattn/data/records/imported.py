"""Features that people already have: bottom-up-attention TSV files, and ImageCaptioning.pytorch's folders."""

import base64
import binascii
import contextlib
import functools
import hashlib
import itertools
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from hierattn.data.datasets.photo import Photo
from hierattn.system import cache, files
from hierattn.system.console import say
from hierattn.system.errors import UserError

FORMATS = (
    "the formats that are read are bottom-up-attention's .tsv, in UTF-8, "
    "and a folder with a .npy or .npz file for each image"
)


class Place(NamedTuple):
    path: Path
    offset: int
    line: int  # 0 for an array file.
    digest: str

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}" if self.line else str(self.path)


class Regions(NamedTuple):
    features: np.ndarray  # [region, width]
    boxes: np.ndarray | None = None  # In pixels: left, top, right, bottom.
    size: tuple[float, float] | None = None  # The picture's width and height, where the file has them.


def _key(name: str) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", name).lstrip("0") or "0"  # pandas may have written the id 7 as 7.0.


class FeatureFiles:
    """Finds an image's features by its id or its file's stem, and reads one image at a time."""

    def __init__(self, location: Path) -> None:
        self.location = location
        self.places: dict[str, Place] = {}
        if not location.exists():
            raise UserError(f"the features at {location} do not exist")
        found = [location] if location.is_file() else sorted(location.glob("[!.]*"))
        tables = [path for path in found if ".tsv" in map(str.lower, path.suffixes) or location.is_file()]
        arrays = [path for path in found if path.suffix.lower() in (".npy", ".npz") and not tables]
        digests = cache.file_digests(arrays)
        for path in arrays:
            self._add(path.stem, Place(path, 0, 0, digests.get(path, "unreadable")))
        for path in tables:
            for image, offset, line, digest in _remembered_rows(path):
                self._add(image, Place(path, offset, line, digest))
        if not self.places:
            raise UserError(f"found no features at {location}; {FORMATS}")

    def _add(self, name: str, place: Place) -> None:
        known = self.places.setdefault(_key(name), place)
        if known.digest == place.digest:
            return
        whole = []
        for copy in (known, place):  # An extraction that was stopped and started again leaves a cut row.
            try:
                _read(copy)
                whole.append(copy)
            except UserError as error:
                say(f"Image {name} has two rows of features. Passed over {error}")
        if len(whole) == 2:
            raise UserError(f"image {name} has two different sets of features, in {known} and {place}")
        self.places[_key(name)] = whole[0] if whole else known

    def _find(self, photo: Photo) -> Place | None:
        stem = PurePosixPath(photo.name).stem
        names = [photo.id, stem, PurePosixPath(photo.name).name]
        if stem.startswith("COCO_"):
            names.append(stem.rsplit("_", 1)[-1])
        return next((self.places[_key(name)] for name in names if _key(name) in self.places), None)

    @functools.cached_property
    def width(self) -> int:
        """The width of the features, taken as the commonest one among the first images."""
        widths: Counter[int] = Counter()
        for place in itertools.islice(self.places.values(), 32):
            with contextlib.suppress(UserError):
                features = _read(place).features
                widths[features.shape[1]] += bool(len(features))
        return max(widths, key=widths.__getitem__, default=0)

    def digest(self, photo: Photo) -> str | None:
        place = self._find(photo)
        return place.digest if place else None

    def load(self, photo: Photo) -> Regions:
        if (place := self._find(photo)) is None:
            raise UserError(f"{photo.id}: it has no features in {self.location}")
        regions = _read(place)
        if not len(regions.features):  # A row with no boxes does not say how wide its features are.
            return regions._replace(features=np.zeros((0, self.width)))
        if regions.features.shape[1] != self.width:
            raise UserError(
                f"{place}, which is damaged: its features are {regions.features.shape[1]} wide, not {self.width}"
            )
        return regions


def _read(place: Place) -> Regions:
    try:
        regions = _read_row(place.path, place.offset) if place.line else _read_arrays(place.path)
        if not (np.abs(regions.features) <= np.finfo(np.float16).max).all():
            raise ValueError("it holds NaN, or a value too large for float16")
    except (
        ValueError,
        OverflowError,
        TypeError,
        OSError,
        EOFError,
        binascii.Error,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise UserError(f"{place}, which is damaged: {error}") from None
    return regions


def _remembered_rows(path: Path) -> list[tuple[str, int, int, str]]:
    """COCO's table is tens of gigabytes, so it is scanned only when it has changed."""
    name = f"rows-{files.digest([str(path.absolute()), files.status_of(path)])}"
    with path.open("rb") as stream:
        start = stream.read(4096)
    if start.strip() and (b"\t" not in start or re.search(rb"[\0-\x08\x0e-\x1a]", start)):
        raise UserError(f"{path} is not a table of features with tabs between its fields; {FORMATS}")
    if stored := cache.read_bytes(cache.DIGESTS, name):
        return json.loads(stored)
    say(f"Indexing {path}")
    rows = list(_scan(path))
    cache.write_bytes(cache.DIGESTS, name, json.dumps(rows).encode())
    return rows


def _scan(path: Path) -> Iterator[tuple[str, int, int, str]]:
    offset = 0
    with path.open("rb") as stream:
        for number, line in enumerate(stream, 1):
            # A line that begins with a tab has an empty id.
            row = line.removeprefix(b"\xef\xbb\xbf").rstrip().lstrip(b" ")
            image = row[:200].split(b"\t")[0].strip(b' "').decode(errors="replace")
            if row and not image:
                say(f"Left out {path}, line {number}, which has no image id.")
            if image and image.lower() != "image_id":
                yield image, offset, number, hashlib.sha256(row).hexdigest()[:16]
            offset += len(line)


def _read_row(path: Path, offset: int) -> Regions:
    with path.open("rb") as stream:
        stream.seek(offset)
        fields = [field.strip(b' "') for field in stream.readline().rstrip(b"\r\n").split(b"\t")]
    if len(fields) < 6 or any(fields[6:]):
        raise ValueError(f"it has {len(fields)} fields, not image_id, image_w, image_h, num_boxes, boxes, features")
    # Python 3 ports of the extractor wrote the bytes as b'...'.
    encoded = (field.removeprefix(b"b'").removesuffix(b"'") for field in fields[4:6])
    boxes, features = (np.frombuffer(base64.b64decode(text, validate=True), "<f4") for text in encoded)
    count, size = int(float(fields[3])), (float(fields[1]), float(fields[2]))
    if min(size) <= 0:
        raise ValueError("its picture has no size")
    if count and not features.size:
        raise ValueError("it has boxes and no features")
    return Regions(features.reshape(count, -1 if count else 0), boxes.reshape(count, 4), size)


def _read_arrays(path: Path) -> Regions:
    loaded = np.load(path, allow_pickle=False)
    if isinstance(loaded, np.lib.npyio.NpzFile):
        with loaded:
            names = [name for name in ("feat", "features", "z", "x") if name in loaded] or list(loaded)
            if len(names) != 1:
                raise ValueError(f'it should hold one array, "feat", and has {list(loaded)}')
            loaded = loaded[names[0]]
    if loaded.ndim not in (1, 2, 3):
        raise ValueError(f"its shape is {loaded.shape}, not [regions, width] or [rows, columns, width]")
    features = loaded.astype(np.float32).reshape(-1, loaded.shape[-1])
    beside = path.parent.with_name(path.parent.name.removesuffix("_att") + "_box") / f"{path.stem}.npy"
    return Regions(features, np.load(beside, allow_pickle=False).reshape(len(features), 4) if beside.exists() else None)
