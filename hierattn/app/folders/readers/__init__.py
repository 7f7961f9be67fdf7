"""One reader for each format of caption file. Each takes a path and a test for a header row, and returns tables."""

from collections.abc import Callable
from pathlib import Path

from hierattn.app.folders.readers import delimited, excel, json_files, parquet
from hierattn.app.folders.tables import IsHeader, NotCaptions, Table

READERS: dict[str, Callable[[Path, IsHeader], list[Table]]] = {
    ".csv": delimited.read,
    ".tsv": delimited.read,
    ".txt": delimited.read,
    ".token": delimited.read,
    ".json": json_files.read,
    ".jsonl": json_files.read_lines,
    ".ndjson": json_files.read_lines,
    ".xlsx": excel.read,
    ".xlsm": excel.read,
    ".parquet": parquet.read,
}
#: Files that may well hold captions, and that get a message instead of silence.
UNREAD_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".arrow", ".pkl", ".pickle", ".h5", ".docx")


def read_tables(path: Path, is_header: IsHeader) -> list[Table]:
    suffix = path.suffix.lower()
    if suffix in UNREAD_FORMATS:
        raise NotCaptions(f"{path}: {suffix} files are not read; save it as .xlsx, .csv, .json, .jsonl or .parquet")
    return READERS.get(suffix, delimited.read)(path, is_header)
