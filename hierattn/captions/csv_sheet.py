"""A CSV file of captions in memory. Whatever is not changed is written back exactly as it was read."""

import csv
import functools
import io
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hierattn.captions import drafts
from hierattn.captions.columns import choose_columns, is_header, key_of
from hierattn.captions.drafts import Mark
from hierattn.captions.readers.delimited import quoting_of, split_line
from hierattn.captions.split_names import SEEDED
from hierattn.captions.store import Caption, Draft, first_of
from hierattn.captions.tables import DELIMITERS, TOP, Row, Table
from hierattn.config.schema import Data
from hierattn.errors import UserError
from hierattn.files import file_digest
from hierattn.text.cleaning import clean_name, from_cell, one_line, printable, to_cell

BYTE_ORDER_MARK = "\ufeff"
#: The column of captions that a sheet of facts is imagined to have, so that it is read as the others are.
SPARE_CAPTIONS = "caption"


@dataclass
class Record:
    """One row. `text` is the row as the file has it, line end included."""

    cells: list[str]
    text: str

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def _stem(name: str) -> str:
    return os.path.splitext(clean_name(name).rpartition("/")[2])[0].casefold()


class Sheet:
    def __init__(self, text: str, path: Path, for_facts: bool = False) -> None:
        """A sheet that is read only `for_facts` needs no column of captions."""
        self._spare = [SPARE_CAPTIONS] if for_facts else []
        self.path, self._real_folder = path, functools.cache(os.path.realpath)
        self._bases = [*map(str, path.absolute().parents), os.curdir]
        if not text.lstrip(BYTE_ORDER_MARK).strip():
            separator = "\t" if path.suffix.lower() == ".tsv" else ","
            # Excel needs the mark to read UTF-8.
            text = BYTE_ORDER_MARK + separator.join(["image", "caption", "confidence", drafts.COLUMN]) + "\r\n"
        lines = io.StringIO(text.removeprefix(BYTE_ORDER_MARK), newline="").readlines()
        start, self.delimiter = self._find_header(lines)
        self.above = BYTE_ORDER_MARK * text.startswith(BYTE_ORDER_MARK) + "".join(lines[:start])
        self.line_end = lines[start].removeprefix(lines[start].rstrip("\r\n")) or "\r\n"
        self.quoting = quoting_of(lines[start:], self.delimiter)
        self.header, *self.records = self._records(lines, start)
        self._choose_columns()
        self._by_stem: dict[str, list[Record]] = defaultdict(list)
        for record in self.records:
            self._by_stem[_stem(self._name(record))].append(record)
        self._by_image: dict[str, dict[str | None, list[Record]]] = {}

    def _find_header(self, lines: list[str]) -> tuple[int, str]:
        for (number, line), delimiter in itertools.product(enumerate(lines[:TOP]), DELIMITERS):
            if is_header([*split_line(line, delimiter), *self._spare], Data()):
                return number, delimiter
        raise UserError(f'{self.path} exists, and has no header such as "image,caption"; choose another name')

    def _records(self, lines: list[str], start: int) -> Iterator[Record]:
        options = {"delimiter": self.delimiter, "skipinitialspace": True, "strict": True, "quoting": self.quoting}
        reader = csv.reader((line.rstrip(" \r\n") + "\n" for line in lines[start:]), **options)  # type: ignore[arg-type]
        first, width = start, 0
        try:
            for cells in reader:
                width = width or len(cells)
                if any(cell.strip() for cell in cells[width:]):
                    raise csv.Error(f"it has {len(cells)} fields, and the header has {width}")
                yield Record(cells, "".join(lines[first : start + reader.line_num]))
                first = start + reader.line_num
        except csv.Error as error:
            raise UserError(f"{self.path}, line {first + 1}: check the double quotes here ({error})") from None

    def _choose_columns(self) -> None:
        """Training makes the same choice."""
        names = [name.strip() for name in self.header.cells]
        sample = [dict.fromkeys(names, ""), *(dict(zip(names, r.cells, strict=False)) for r in self.records[:200])]
        table = Table("cells", [Row(dict.fromkeys(self._spare, "") | cells, str(self.path)) for cells in sample])
        data = Data(splits=SEEDED, caption_column=SPARE_CAPTIONS if self._spare else None)
        self.names, self.columns = names, choose_columns(table, self.path, data)
        self.image_column = names.index(self.columns.images[0])
        self.caption_columns = [place for place, name in enumerate(names) if name in self.columns.captions]
        places = {key_of(name): place for place, name in enumerate(names)}
        self.confidence_column, self.mark_column = places.get("confidence"), places.get(drafts.COLUMN)

    def _comparable(self, path: str | Path) -> str:
        """The same for two paths to one image, also where one leads through a linked folder."""
        folder, name = os.path.split(os.path.abspath(path))
        return clean_name(printable(os.path.join(self._real_folder(folder), name)))

    def _name(self, record: Record) -> str:
        if len(self.columns.images) == 1:
            return from_cell(record.cell(self.image_column))
        return from_cell(self.columns.image(dict(zip(self.names, record.cells, strict=False))))

    def _mark(self, record: Record) -> Mark | None:
        return Mark.parse(from_cell(record.cell(self.mark_column)))

    def _locate(self, record: Record) -> str | None:
        """The file that a row names, or None if there is none.

        Names are relative to the CSV file. One that we did not write may have been typed from a folder above it, or
        from the working directory.
        """
        name = self._name(record).strip().replace("\\", "/")
        paths = (os.path.join(base, name) for base in self._bases)
        return next((self._comparable(path) for path in paths if os.path.isfile(path)), None)

    def _rows_of(self, image: Path) -> list[Record]:
        stem, target = _stem(printable(image.name)), self._comparable(image)
        if stem not in self._by_image:
            self._by_image[stem] = defaultdict(list)
            for record in self._by_stem.get(stem, []):
                self._by_image[stem][self._locate(record)].append(record)
        found = self._by_image[stem]
        if not found[None]:
            return found[target]
        return found[target] + [record for record in found[None] if self._could_name(record, image)]

    def _could_name(self, record: Record, image: Path) -> bool:
        """For a name that leads to no file: it may be from another computer, in another case, or have no extension."""
        theirs = "/" + clean_name(self._name(record)).casefold()
        full, relative = (
            clean_name(name).casefold()
            for name in (self._comparable(image), "/" + self._relative(image).split("../")[-1])
        )
        mark = self._mark(record)
        if mark and (not image.is_file() or mark.image != file_digest(image)):
            return False  # This row is about another picture, which has been moved or deleted.
        return theirs.endswith(relative) or full.endswith(theirs) or os.path.splitext(full)[0].endswith(theirs)

    def _relative(self, image: Path) -> str:
        folder = os.path.abspath(self.path.parent)
        if not Path(os.path.abspath(image)).is_relative_to(folder):
            image, folder = Path(self._comparable(image)), os.path.realpath(folder)
        try:
            return printable(Path(os.path.relpath(image, folder)).as_posix())
        except ValueError:  # On Windows, the two are on different drives.
            return printable(image.as_posix())

    def _captions_in(self, record: Record) -> list[Caption]:
        mark, found = self._mark(record), []
        for column in self.caption_columns:
            if text := from_cell(record.cell(column)).strip():
                is_draft = mark is not None and mark.fits(text)
                found.append(Caption(text, is_draft, mark, _number(record.cell(self.confidence_column))))
        return found

    def captions(self, image: Path) -> list[Caption]:
        return [caption for record in self._rows_of(image) for caption in self._captions_in(record)]

    def facts(self, image: Path, name: str) -> list[str]:
        """The different values that the image's rows have in the named column."""
        column = [key_of(own) for own in self.names].index(key_of(name))
        values = (one_line(from_cell(record.cell(column))) for record in self._rows_of(image))
        return list(dict.fromkeys(filter(None, values)))

    def remove_old_marks(self, image: Path) -> bool:
        """An edited draft loses its mark, so it stays the person's even if they type the model's words again."""
        edited = [
            record
            for record in self._rows_of(image)
            if self._mark(record) and (captions := self._captions_in(record)) and not any(c.is_draft for c in captions)
        ]
        for record in edited:
            self._change(record, {self.mark_column: ""})
        return bool(edited)

    def put(self, image: Path, draft: Draft) -> bool:
        """Fills the image's own rows in their places, and then adds rows. Returns True if anything has changed."""
        if not all(caption.is_draft for caption in self.captions(image)):
            return False
        self._add_mark_column()
        # A row in whose mark column someone has typed is left as it is.
        rows = [r for r in self._rows_of(image) if self._mark(r) or not r.cell(self.mark_column).strip()]
        before = [record.cells[:] for record in rows]
        while len(rows) < len(draft.captions):
            rows.append(self._add_row(image))
        for record, (text, confidence) in zip(rows, draft.captions.items(), strict=False):
            changes: dict[int | None, str] = {
                self.caption_columns[0]: to_cell(text),
                self.mark_column: to_cell(printable(Mark.of(draft.model, draft.content, text))),
            }
            if self._confidence_is_ours(record):
                changes[self.confidence_column] = str(round(confidence, 3))
            self._change(record, changes)
        for record in rows[len(draft.captions) :]:
            self._remove_draft(record)
        return before != [record.cells for record in rows]

    def replace_first(self, image: Path, new: Caption | None) -> None:
        """Writes over the image's first caption, and removes its other drafts."""
        rows, old = self._rows_of(image), first_of(self.captions(image))
        record = next((r for r in rows if old in self._captions_in(r)), None) if old else next(iter(rows), None)
        for other in rows:
            if other is not record and all(caption.is_draft for caption in self._captions_in(other)):
                self._remove_draft(other)
        record = record or self._add_row(image)
        holding = (c for c in self.caption_columns if old and from_cell(record.cell(c)).strip() == old.text)
        text = new.text if new else ""
        text = " ".join(text.split()) if self.quoting == csv.QUOTE_NONE else text
        changes: dict[int | None, str] = {next(holding, self.caption_columns[0]): to_cell(text)}
        if self._confidence_is_ours(record):
            changes[self.confidence_column] = str(round(new.confidence, 3)) if new and new.confidence else ""
        if new and new.is_draft:
            self._add_mark_column()
            changes[self.mark_column] = to_cell(printable(new.mark))
        elif self._mark(record):
            changes[self.mark_column] = ""
        self._change(record, changes)

    def _add_mark_column(self) -> None:
        if self.mark_column is None:
            self.mark_column = len(self.header.cells)
            self.header.cells.append(drafts.COLUMN)
            self.header.text = self.header.text.rstrip(" \r\n") + self.delimiter + drafts.COLUMN + self.line_end

    def _confidence_is_ours(self, record: Record) -> bool:
        cell = record.cell(self.confidence_column)
        return not cell.strip() or (self._mark(record) is not None and _number(cell) is not None)

    def _add_row(self, image: Path) -> Record:
        record, stem = Record([], ""), _stem(printable(image.name))
        self._change(record, {self.image_column: to_cell(self._relative(image))})
        self.records.append(record)
        self._by_image[stem][self._comparable(image)].append(record)
        return record

    def _remove_draft(self, record: Record) -> None:
        """The row stays, without its draft, if anything else is written in it."""
        if not self._mark(record):
            return
        ours = [*self.caption_columns, self.mark_column]
        if self._confidence_is_ours(record):
            ours.append(self.confidence_column)
        self._change(record, dict.fromkeys(ours, ""))
        if not any(cell.strip() for place, cell in enumerate(record.cells) if place != self.image_column):
            record.text = ""

    def _change(self, record: Record, changes: dict[int | None, str]) -> None:
        """A column that the file does not have is None."""
        record.cells += [""] * (len(self.header.cells) - len(record.cells))
        for column, value in changes.items():
            if column is not None:
                record.cells[column] = value
        if self.quoting == csv.QUOTE_NONE:
            line = self.delimiter.join(cell.replace(self.delimiter, " ") for cell in record.cells)
        else:
            stream = io.StringIO(newline="")
            csv.writer(stream, delimiter=self.delimiter).writerow(record.cells)
            line = stream.getvalue().removesuffix("\r\n")
        record.text = line + self.line_end

    def text(self) -> str:
        rows = [record.text for record in (self.header, *self.records) if record.text]
        ended = (row if row.endswith(("\n", "\r")) else row + self.line_end for row in rows)
        return self.above + "".join(ended)


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))  # A spreadsheet in many languages saves a decimal comma.
    except ValueError:
        return None
