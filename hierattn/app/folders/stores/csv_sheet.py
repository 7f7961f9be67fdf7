"""A CSV file of captions in memory. Whatever is not changed is written back exactly as it was read."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from hierattn.app.folders import drafts
from hierattn.app.folders.columns import choose_columns, is_header, key_of
from hierattn.app.folders.drafts import Mark
from hierattn.app.folders.readers.delimited import quoting_of, split_line
from hierattn.app.folders.stores.base import Caption, Draft, first_of
from hierattn.app.folders.stores.csv_index import CsvRow, RowIndex
from hierattn.app.folders.tables import DELIMITERS, TOP, Row, Table
from hierattn.config.schema import Data
from hierattn.data.datasets.split_names import SEEDED
from hierattn.data.text.cleaning import from_cell, one_line, printable, to_cell
from hierattn.system.errors import UserError

BYTE_ORDER_MARK = "\ufeff"
#: The column of captions that a sheet of facts is imagined to have, so that it is read as the others are.
SPARE_CAPTIONS = "caption"


class Sheet:
    def __init__(self, text: str, path: Path, for_facts: bool = False) -> None:
        """A sheet that is read only `for_facts` needs no column of captions."""
        self._spare = [SPARE_CAPTIONS] if for_facts else []
        self.path = path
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
        self._index = RowIndex(path, self.records, self._name, self._mark)
        self._rows_of = self._index.rows_of

    def _find_header(self, lines: list[str]) -> tuple[int, str]:
        for (number, line), delimiter in itertools.product(enumerate(lines[:TOP]), DELIMITERS):
            if is_header([*split_line(line, delimiter), *self._spare], Data()):
                return number, delimiter
        raise UserError(f'{self.path} exists, and has no header such as "image,caption"; choose another name')

    def _records(self, lines: list[str], start: int) -> Iterator[CsvRow]:
        options = {"delimiter": self.delimiter, "skipinitialspace": True, "strict": True, "quoting": self.quoting}
        reader = csv.reader((line.rstrip(" \r\n") + "\n" for line in lines[start:]), **options)  # type: ignore[arg-type]
        first, width = start, 0
        try:
            for cells in reader:
                width = width or len(cells)
                if any(cell.strip() for cell in cells[width:]):
                    raise UserError(
                        f"{self.path}, line {first + 1}: it has {len(cells)} fields, and the header has {width}; put "
                        f"double quotes around a caption with {self.delimiter!r} in it"
                    )
                yield CsvRow(cells, "".join(lines[first : start + reader.line_num]))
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
        columns = ([record.cell(place) for record in self.records] for place in range(len(names)))
        marks = (place for place, cells in enumerate(columns) if drafts.is_mark_column(names[place], cells))
        self.mark_column = next(marks, None)
        self.confidence_column = next((place for place, x in enumerate(names) if key_of(x) == "confidence"), None)
        filled = [cell for record in self.records if (cell := record.cell(self.confidence_column).strip())]
        if filled and not any(map(drafts.looks_like_confidence, filled)):
            self.confidence_column = None  # The person keeps something else under that name.

    def _name(self, record: CsvRow) -> str:
        if len(self.columns.images) == 1:
            return from_cell(record.cell(self.image_column))
        return from_cell(self.columns.image(dict(zip(self.names, record.cells, strict=False))))

    def _mark(self, record: CsvRow) -> Mark | None:
        return Mark.parse(from_cell(record.cell(self.mark_column)))

    def follow_moves(self, images: Sequence[Path]) -> bool:
        """Renames the rows of the images that have been moved. Returns True if there were any."""
        moves = self._index.follow_moves(images) if images else {}
        if len(self.columns.images) > 1:  # A name that several columns share is left as it is.
            return False
        for record, image in moves.items():
            self._change(record, {self.image_column: to_cell(self._index.name_for(image))})
        return bool(moves)

    def _captions_in(self, record: CsvRow) -> list[Caption]:
        mark, found = self._mark(record), []
        for column in self.caption_columns:
            if text := from_cell(record.cell(column)).strip():
                is_draft = mark is not None and mark.fits(text)
                confidence = (
                    mark.confidence if mark and mark.version > 1 else _number(record.cell(self.confidence_column))
                )
                found.append(Caption(text, is_draft, mark, confidence))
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
        for record, text in zip(rows, draft.captions, strict=False):
            mark = draft.mark_of(text)
            changes: dict[int | None, str] = {
                self.caption_columns[0]: to_cell(text),
                self.mark_column: to_cell(printable(mark)),
            }
            if self._confidence_is_ours(record):
                changes[self.confidence_column] = "" if mark.confidence is None else str(mark.confidence)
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
        mark = new.mark if new and new.is_draft else None
        if self._confidence_is_ours(record):
            confidence = new.confidence if new and mark else None
            changes[self.confidence_column] = "" if confidence is None else str(round(confidence, 3))
        if mark:
            self._add_mark_column()
            changes[self.mark_column] = to_cell(printable(mark))
        elif self._mark(record):
            changes[self.mark_column] = ""
        self._change(record, changes)

    def replace_later(self, image: Path, old: str, new: str) -> bool:
        """Writes over a person's caption with that text, other than the first. Returns False if there is none."""
        cells = [(record, column) for record in self._rows_of(image) for column in self.caption_columns]
        persons = {caption.text for caption in self.captions(image) if not caption.is_draft}
        filled = [(record, x, text) for record, x in cells if (text := from_cell(record.cell(x)).strip()) in persons]
        for record, column, text in filled[1:]:
            if text == old:
                self._change(record, {column: to_cell(new)})
                return True
        return False

    def stray_delimiter(self) -> str | None:
        """Names a row whose caption seems to run on into one of our own columns, for lack of quotes."""
        column = self.caption_columns[-1] + 1
        if column >= len(self.names) or key_of(self.names[column]) not in ("confidence", key_of(drafts.COLUMN)):
            return None
        for record in self.records:
            rest = record.cell(column).strip()
            if rest and f"{self.delimiter} {rest}" in record.text and _number(rest) is None and not Mark.parse(rest):
                return (
                    f"In {self.path.name}, the caption of {self._name(record)} is cut off before “{rest}”. Put double "
                    "quotes around it."
                )
        return None

    def _add_mark_column(self) -> None:
        if self.mark_column is None:
            self.mark_column = len(self.header.cells)
            self.header.cells.append(drafts.COLUMN)
            self.header.text = self.header.text.rstrip(" \r\n") + self.delimiter + drafts.COLUMN + self.line_end

    def _confidence_is_ours(self, record: CsvRow) -> bool:
        """A mark says which confidence was written with it. One of version 1 does not, so the number's form decides."""
        cell, mark = record.cell(self.confidence_column).strip(), self._mark(record)
        if not (cell and mark):
            return not cell
        return _number(cell) == mark.confidence if mark.version > 1 else bool(re.fullmatch(r"0[.,]\d{3}", cell))

    def _add_row(self, image: Path) -> CsvRow:
        record = CsvRow([], "")
        self._change(record, {self.image_column: to_cell(self._index.name_for(image))})
        self.records.append(record)
        self._index.add(record, image)
        return record

    def _remove_draft(self, record: CsvRow) -> None:
        """The row stays, without its draft, if anything else is written in it."""
        if not self._mark(record):
            return
        ours = [*self.caption_columns, self.mark_column]
        if self._confidence_is_ours(record):
            ours.append(self.confidence_column)
        self._change(record, dict.fromkeys(ours, ""))
        if not any(cell.strip() for place, cell in enumerate(record.cells) if place != self.image_column):
            record.text = ""

    def _change(self, record: CsvRow, changes: dict[int | None, str]) -> None:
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
