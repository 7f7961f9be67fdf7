"""How release 1 chose columns, files and splits, faults included. Only its runs use this, and it never changes."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from hierattn.config.schema import Data
from hierattn.data.account import NO_IMAGE, Account
from hierattn.data.caption_files import Entry, read_tables
from hierattn.data.cleaning import clean_caption, clean_id, clean_name
from hierattn.data.columns import CAPTION_COLUMNS, IMAGE_COLUMNS, key_of, stem_of
from hierattn.data.discovery import coco_entries, is_coco, named_file, text_files
from hierattn.data.split_names import SPLIT_NAMES, SPLITS
from hierattn.data.splitting import MOST_HELD_OUT, Photo
from hierattn.errors import UserError
from hierattn.files import digest, read_text
from hierattn.vision.images import HEIF_SUFFIXES, find_images

SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".token", ".txt")
SPLIT_LIST = re.compile(r"(?:flickr_?\d+k\.)?(train|val|dev|validation|test)(?:_?images)?\.txt", re.IGNORECASE)
CHANGED = "the captions or images have changed since the run began"


def read_splits(root: Path, data: Data, pictures_needed: bool, account: Account) -> dict[str, list[Photo]]:
    account.notes.append("The data is read as release 1 read it, since that began this run.")
    if data.captions:
        entries = _read(named_file(root, data.captions))
    else:
        entries = coco_entries(root, _read, account) if is_coco(root, data) else _folder_entries(root, data.layout)
    if not any(entry.split for entry in entries):
        _apply_lists(entries, root)
    wanted = {*SPLITS, *["restval"] * data.restval} if any(entry.split for entry in entries) else {None}
    splits: dict[str, list[Photo]] = {split: [] for split in SPLITS}
    entries = [entry for entry in entries if entry.captions and entry.split in wanted]
    for photo, split in _locate(entries, root, pictures_needed, account):
        splits[split if split in SPLITS else "train"].append(photo)
    train = sorted(splits["train"], key=lambda photo: digest([data.split_seed, photo.id]))
    held = min(MOST_HELD_OUT, max(1, round(len(train) * data.held_out)))
    for split in ("test", "val"):
        if not splits[split]:
            splits[split], train = train[:held], train[held:]
    return splits | {"train": train}


def _columns(names: Sequence[str]) -> tuple[str, list[str]] | None:
    image = next((name for key in IMAGE_COLUMNS for name in names if key_of(name) == key), None)
    caption = next((key for key in CAPTION_COLUMNS if key in map(stem_of, names)), None)
    return (image, [name for name in names if stem_of(name) == caption]) if image and caption else None


def _read(path: Path) -> list[Entry]:
    table = read_tables(path, lambda cells: bool(_columns(cells)), bare_tokens=False)[0]
    entries: dict[str, Entry] = {}
    for cells, where in table.rows:
        if not (columns := ("file_name", ["captions"]) if table.form == "coco" else _columns(list(cells))):
            raise UserError(f"{where}: {CHANGED}")
        name = str(cells[columns[0]])
        if table.form in ("objects", "lines") and cells.get("filepath") and "filename" in cells:
            name = f"{cells['filepath']}/{name}"
        name = re.sub(r"#\d+$", "", clean_name(name))
        entry = entries.setdefault(name, Entry(name))
        items = [x for key in columns[1] for x in (cells[key] if isinstance(cells[key], list) else [cells[key]])]
        texts = [x.get("raw") if isinstance(x, dict) else x for x in items if x is not None]
        entry.captions += filter(None, (clean_caption(text, where) for text in texts))
        split = next((x for key, x in cells.items() if key_of(key) == "split" and table.form != "coco"), None)
        entry.split = SPLIT_NAMES.get(str(split).strip().lower(), entry.split)
        if table.form == "objects" or (table.form == "coco" and entry.id is None):
            number = cells.get("cocoid", cells.get("imgid"))
            entry.id = None if number is None else clean_id(number)
    return list(entries.values())


def _split_of(file_name: str) -> str | None:
    return SPLIT_NAMES[match[1].lower()] if (match := SPLIT_LIST.fullmatch(file_name)) else None


def _folder_entries(root: Path, layout: str) -> list[Entry]:
    files = [path for path in text_files(root, SUFFIXES) if not _split_of(path.name)]
    if per_split := [
        p for p in files if p.stem == "metadata" and _split_of(f"{p.parent.name}.txt") and p.parent != root
    ]:
        return [
            dataclasses.replace(
                entry, name=f"{path.parent.name}/{entry.name}", split=_split_of(f"{path.parent.name}.txt")
            )
            for path in per_split
            for entry in _read(path)
        ]
    patterns = [r"caption|metadata|token|^dataset|^results|annotation", r"\.(jsonl?|[ct]sv)$", r"^(?!readme|licen)"]
    for pattern in [r"^dataset_flickr", r"(?<!lemma)\.token"] * (layout == "flickr") + patterns:
        if len(matches := [path for path in files if re.search(pattern, path.name, re.IGNORECASE)]) == 1:
            return _read(matches[0])
        if matches:
            break
    raise UserError(f"{root} no longer has exactly one caption file; name the run's with --set data.captions=FILE")


def _apply_lists(entries: list[Entry], root: Path) -> None:
    by_key = defaultdict(list)
    for entry in entries:
        name = PurePosixPath(entry.name.casefold())
        for key in {str(name), name.name} | ({name.stem} if "." not in name.stem else set()):
            by_key[key].append(entry)
    lists = {path: split for path in text_files(root, SUFFIXES) if (split := _split_of(path.name))}
    for path, split in lists.items():
        for line in filter(None, (clean_name(line).casefold() for line in read_text(path).split("\n"))):
            for entry in by_key.get(line) or by_key.get(PurePosixPath(line).name, []):
                entry.split = split
    for entry in entries if lists and "train" not in lists.values() else []:
        entry.split = entry.split or "train"


def _locate(entries: list[Entry], root: Path, needed: bool, account: Account) -> list[tuple[Photo, str | None]]:
    by_name = defaultdict(list)
    for path in find_images(root):
        relative = clean_name(path.relative_to(root).as_posix())
        for key in (
            () if path.suffix.lower() in HEIF_SUFFIXES else (PurePosixPath(relative).name, PurePosixPath(relative).stem)
        ):
            by_name[key.casefold()].append((relative, path))
    found: dict[str, tuple[Photo, str | None]] = {}
    for entry in entries:
        named = by_name.get(PurePosixPath(entry.name).name.casefold(), [])
        matches = (
            [m for m in named if m[0] == entry.name]
            or [m for m in named if f"/{m[0]}".endswith(f"/{entry.name}") or entry.name.endswith(f"/{m[0]}")]
            or [m for m in named if f"/{m[0]}".casefold().endswith(f"/{entry.name}".casefold())]
            or [m for m in named if "/" not in entry.name or re.match(r"/|[A-Za-z]:/|https?:", entry.name)]
        )
        if needed and not matches:
            account.leave_out(NO_IMAGE, entry.name, captions=len(entry.captions))
            continue
        relative, file = matches[0] if matches else (entry.name, None)
        photo, split = found.get(relative, (Photo(entry.id or relative, entry.name, file, ()), entry.split))
        found[relative] = dataclasses.replace(photo, captions=photo.captions + tuple(entry.captions)), split
    if not found:
        raise UserError(f"{root}: {CHANGED}")
    return list(found.values())
