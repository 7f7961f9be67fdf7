"""Which file each name in a caption file means. Two different names never mean one file."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hierattn.app.folders.reading import Entry
from hierattn.data.datasets.split_names import split_named
from hierattn.data.text.cleaning import clean_name
from hierattn.system.errors import UserError

#: How a name fits a file: only by its last part; with folders cut from its front; as the end of the path; exactly.
LOOSE, MOVED, TAIL, EXACT = range(4)
ELSEWHERE = re.compile(r"/|~/|\.\./|[A-Za-z]:/|[a-z][a-z0-9]+://")


#: What is left of a name's folders and of a file's, once the end that they share is taken off.
Anchor = tuple[tuple[str, ...], tuple[str, ...]]


class Fit(NamedTuple):
    kind: int
    parts: int  # The number of folders that agree, counted from the end.
    same_split: bool
    at_root: bool
    spelled_alike: bool
    anchor: Anchor


def relative_name(path: Path, root: Path) -> str:
    return clean_name(path.relative_to(root).as_posix())


def _fit(entry: Entry, path: Path, root: Path) -> Fit | None:
    full, relative = clean_name(os.path.abspath(path)), relative_name(path, root)
    ours, theirs = full.casefold().split("/"), entry.name.casefold().split("/")
    agree = [a == b for a, b in zip(ours[-2::-1], theirs[-2::-1], strict=False)]
    parts = 1 + (agree + [False]).index(False)
    meant = [clean_name(os.path.abspath(base / entry.name)).casefold() for base in (root, entry.folder or root)]
    whole = ours[-1] == theirs[-1]
    if (full if whole else os.path.splitext(full)[0]).casefold() in meant:
        kind = EXACT
    elif parts == len(theirs):
        kind = TAIL
    elif parts > max(relative.count("/"), 1):
        kind = MOVED
    elif "/" not in relative or ELSEWHERE.match(entry.name):  # But a/1.jpg is never taken for b/1.jpg.
        kind = LOOSE
    else:
        return None
    same_split = bool(entry.split) and entry.split in map(split_named, relative.split("/")[:-1])
    alike = full.endswith("/" + "/".join(entry.name.split("/")[-parts:]))
    return Fit(kind, parts, same_split, "/" not in relative, alike, (tuple(theirs[:-parts]), tuple(ours[:-parts])))


def _folders(name: str) -> tuple[str, ...]:
    return tuple(name.casefold().split("/")[:-1])


def _place(path: Path) -> tuple[str, ...]:
    return _folders(clean_name(os.path.abspath(path)))


def _fits(entries: Sequence[Entry], images: Sequence[Path], root: Path) -> Iterator[dict[Path, Fit]]:
    by_name: dict[str, list[Path]] = defaultdict(list)
    by_folder: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for path in images:
        for key in {clean_name(name).casefold() for name in (path.name, path.stem)}:
            by_name[key].append(path)
            by_folder[clean_name(path.parent.name).casefold(), key].append(path)
    for entry in entries:
        end = tuple(entry.name.casefold().split("/")[-2:])
        near = by_name.get(end[-1], [])
        near = by_folder.get(end, near) if len(near) > 8 else near  # Thousands of folders may each have a 1.jpg.
        if entry.confined and entry.folder and "/" not in entry.name:
            near = [path for path in near if path.is_relative_to(entry.folder)]
        yield {path: fit for path in near if (fit := _fit(entry, path, root))}


class Layout:
    """The rule by which most names lead to their files, such as taking `/home/me` off. Every name must follow it."""

    def __init__(self, entries: Sequence[Entry], fits: Sequence[dict[Path, Fit]], images: Sequence[Path]) -> None:
        votes: Counter[Anchor] = Counter()
        sure = set()
        for fit in (fit for found in fits for fit in found.values()):
            votes[fit.anchor] += len(entries) + fit.parts + 2 * (fit.kind == EXACT)
            sure |= {fit.anchor} if fit.kind == EXACT or fit.parts > 1 else set()
        ranked = sorted(sure, key=votes.__getitem__, reverse=True)[:2]
        is_clear = len(ranked) == 1 or (len(ranked) == 2 and votes[ranked[0]] > votes[ranked[1]])
        self.anchor = ranked[0] if is_clear else None
        self.has_folders = any(fit.parts > 1 for found in fits for fit in found.values())
        self.homes = {self.home(entry) for entry in entries if "/" in entry.name}
        self.filled = set(map(_place, {path.parent: path for path in images}.values()))
        counts = Counter(path.name.casefold() for path in images)
        self.with_namesakes = {path.parent for path in images if counts[path.name.casefold()] > 1}

    def home(self, entry: Entry) -> tuple[str, ...] | None:
        """The folder in which the rule expects the image."""
        folders = _folders(entry.name)
        if self.anchor is None or folders[: len(self.anchor[0])] != self.anchor[0]:
            return None
        return self.anchor[1] + folders[len(self.anchor[0]) :]

    def allows(self, entry: Entry, path: Path, fit: Fit) -> bool:
        if fit.kind == EXACT or fit.anchor == self.anchor or entry.confined and fit.kind == TAIL:
            return True
        if (home := self.home(entry)) is None:
            return self.anchor is None or fit.kind > LOOSE
        if fit.kind != TAIL:
            return False
        if "/" in entry.name:
            return home not in self.filled and _place(path) not in self.homes
        return home not in self.filled or not (self.has_folders or path.parent in self.with_namesakes)

    def rank(self, fit: Fit) -> tuple[int, ...]:
        return fit.kind == EXACT, fit.anchor == self.anchor, *fit[:-1]


def match_files(entries: Sequence[Entry], images: Sequence[Path], root: Path) -> list[Path | None]:
    """For each entry, its file or None. Letter case and the extension matter only where they tell files apart."""
    fits = list(_fits(entries, images, root))
    layout = Layout(entries, fits, images)
    claims: dict[Path, list[tuple[tuple[int, ...], int]]] = defaultdict(list)
    for number, (entry, found) in enumerate(zip(entries, fits, strict=True)):
        ranks = {path: layout.rank(fit) for path, fit in found.items() if layout.allows(entry, path, fit)}
        best = [path for path, rank in ranks.items() if rank == max(ranks.values())]
        if len(best) > 1:
            first, second = (relative_name(path, root) for path in best[:2])
            raise UserError(f"{entry.name} could be {first} or {second}; give its whole path in the caption file")
        for path in best:
            claims[path].append((ranks[path], number))
    chosen: list[Path | None] = [None] * len(entries)
    for path, claimants in claims.items():
        names = sorted({entries[number].name for rank, number in claimants if rank == max(claimants)[0]})
        if len(names) > 1:
            raise UserError(
                f"{names[0]} and {names[1]} could both be {relative_name(path, root)}; give each image's path from "
                f"{root} in the caption file"
            )
        for _, number in claimants:
            chosen[number] = path if entries[number].name == names[0] else None
    return chosen
