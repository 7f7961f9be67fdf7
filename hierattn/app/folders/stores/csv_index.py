"""Which rows of a CSV file are about which image, however their paths were typed, and wherever the image has gone."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hierattn.app.folders.drafts import Mark
from hierattn.data.images.identity import identify, last_picture_at
from hierattn.data.text.cleaning import clean_name, printable

Parts = tuple[str, ...]


@dataclass(eq=False)
class CsvRow:
    """One row. `text` is the row as the file has it, line end included."""

    cells: list[str]
    text: str

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass
class _Namesakes:
    """The rows whose images have one name, apart from their folders and extensions."""

    by_file: dict[str, list[CsvRow]] = field(default_factory=lambda: defaultdict(list))
    #: The rows whose names lead to no file: by the whole name, and by each of its ends.
    by_name: dict[Parts, list[CsvRow]] = field(default_factory=lambda: defaultdict(list))
    by_end: dict[Parts, list[CsvRow]] = field(default_factory=lambda: defaultdict(list))


def _parts(name: str) -> Parts:
    return tuple(filter(None, clean_name(name).casefold().split("/")))


def _ends(parts: Parts) -> Iterator[Parts]:
    return (parts[start:] for start in range(len(parts)))


def _stem(name: str) -> str:
    return os.path.splitext(clean_name(name).rpartition("/")[2])[0].casefold()


class RowIndex:
    def __init__(
        self,
        table: Path,
        records: Sequence[CsvRow],
        name_of: Callable[[CsvRow], str],
        mark_of: Callable[[CsvRow], Mark | None],
    ) -> None:
        self._table, self._name_of, self._mark_of = table, name_of, mark_of
        self._bases, self._real_folder = (
            [*map(str, table.absolute().parents), os.curdir],
            functools.cache(os.path.realpath),
        )
        self._by_stem: dict[str, list[CsvRow]] = defaultdict(list)
        for record in records:
            self._by_stem[_stem(name_of(record))].append(record)
        self._namesakes = functools.cache(self._locate_rows)
        self._moved: set[CsvRow] = set()

    def _comparable(self, path: str | Path) -> str:
        """The same for two paths to one image, also where one leads through a linked folder."""
        folder, name = os.path.split(os.path.abspath(path))
        return clean_name(printable(os.path.join(self._real_folder(folder), name)))

    def _paths(self, record: CsvRow) -> Iterator[str]:
        """Names are relative to the CSV file. One that we did not write may have been typed from a folder above it, or
        from the working directory."""
        name = self._name_of(record).strip().replace("\\", "/")
        return (os.path.join(base, name) for base in self._bases)

    def _locate_rows(self, stem: str) -> _Namesakes:
        found = _Namesakes()
        for record in self._by_stem.get(stem, []):
            if path := next(filter(os.path.isfile, self._paths(record)), None):
                found.by_file[self._comparable(path)].append(record)
                continue
            found.by_name[parts := _parts(self._name_of(record))].append(record)
            for end in _ends(parts):
                found.by_end[end].append(record)
        return found

    def rows_of(self, image: Path) -> list[CsvRow]:
        """A name that leads to no file may be from another computer, in another case, or have no extension."""
        found, target = self._namesakes(_stem(printable(image.name))), self._comparable(image)
        rows = found.by_file[target]
        if not found.by_name:
            return rows[:]
        loose = found.by_end.get(_parts(self.name_for(image).split("../")[-1]), [])[:]
        for spelling in (target, os.path.splitext(target)[0]):
            loose += [record for end in _ends(_parts(spelling)) for record in found.by_name.get(end, [])]
        # A row with the mark of another picture is about one that has been moved or deleted.
        loose = [x for x in loose if x not in self._moved and (not (mark := self._mark_of(x)) or mark.shows(image))]
        return list(dict.fromkeys(rows + loose))

    def name_for(self, image: Path) -> str:
        folder = os.path.abspath(self._table.parent)
        if not Path(os.path.abspath(image)).is_relative_to(folder):
            image, folder = Path(self._comparable(image)), os.path.realpath(folder)
        try:
            return printable(Path(os.path.relpath(image, folder)).as_posix())
        except ValueError:  # On Windows, the two are on different drives.
            return printable(image.as_posix())

    def add(self, record: CsvRow, image: Path) -> None:
        self._namesakes(_stem(printable(image.name))).by_file[self._comparable(image)].append(record)

    def follow_moves(self, images: Sequence[Path]) -> dict[CsvRow, Path]:
        """Gives rows whose files are gone to those of the images that have no rows, and hold the same pictures."""
        lost = {name: rows for stem in self._by_stem for name, rows in self._namesakes(stem).by_name.items() if name}
        if not lost:
            return {}
        rows = {image: self.rows_of(image) for image in images}
        taken = self._moved.union(*rows.values())
        lost = {name: records for name, records in lost.items() if taken.isdisjoint(records)}
        new = {_parts(self.name_for(image)): image for image in images if lost and not rows[image]}
        pairs = self._pair_by_picture(lost, new)
        # The rows that do not say which picture they are about go with the others of their folder.
        renamed = dict(_renamed_folder(old, name) for old, name in pairs.items() if old[-1] == name[-1])
        claimed = set(pairs.values())
        for old in [name for name in lost if name not in pairs]:
            names = (renamed[old[:cut]] + old[cut:] for cut in reversed(range(len(old))) if old[:cut] in renamed)
            name = next((x for x in names if x in new and x not in claimed), None)
            if name and not any(map(self._mark_of, lost[old])) and not self._last_picture(lost[old]):
                pairs[old] = name
                claimed.add(name)
        moves = {record: new[name] for old, name in pairs.items() for record in lost[old]}
        for record, image in moves.items():
            self._moved.add(record)
            self.add(record, image)
        return moves

    def _last_picture(self, rows: Sequence[CsvRow]) -> str | None:
        return last_picture_at(Path(next(self._paths(rows[0]))))

    def _pair_by_picture(self, lost: dict[Parts, list[CsvRow]], new: dict[Parts, Path]) -> dict[Parts, Parts]:
        """Copies of one picture are told apart by the ends of their paths."""
        identities = {name: identity for name, image in new.items() if (identity := identify(image))}
        picture_of = {digest: identity.picture for identity in identities.values() for digest in identity}
        unpaired = {}
        for old, rows in lost.items():
            digests = [mark.image for mark in map(self._mark_of, rows) if mark] + [self._last_picture(rows)]
            if picture := next((picture_of[digest] for digest in digests if digest in picture_of), None):
                unpaired[old] = picture
        pairs = {}
        for length in range(max(map(len, unpaired), default=0), -1, -1):
            groups: dict[tuple[str, Parts], tuple[list[Parts], list[Parts]]] = defaultdict(lambda: ([], []))
            for old, picture in unpaired.items():
                groups[picture, old[::-1][:length]][0].append(old)
            for name, identity in identities.items():
                groups[identity.picture, name[::-1][:length]][1].append(name)
            for olds, names in groups.values():
                if len(olds) == len(names) == 1:
                    pairs[olds[0]] = names[0]
                    del unpaired[olds[0]], identities[names[0]]
        return pairs


def _renamed_folder(old: Parts, new: Parts) -> tuple[Parts, Parts]:
    """The two paths without the end that they share."""
    while old and new and old[-1] == new[-1]:
        old, new = old[:-1], new[:-1]
    return old, new
