"""Parquet files, read with pyarrow."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hierattn.app.folders.readers.layouts import flatten
from hierattn.app.folders.tables import IsHeader, Row, Table
from hierattn.system.errors import UserError


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        with path.open("rb") as stream:
            yield pyarrow.parquet.ParquetFile(stream)
    except (pyarrow.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # The system has refused something, and its own message says what.
            raise
        raise UserError(f"cannot read {path} as Parquet ({error})") from None


def rows_of(file: Any) -> Iterator[dict[str, Any]]:
    """It reads a few rows at a time, since each may hold an image."""
    for batch in file.iter_batches(batch_size=64):
        yield from batch.to_pylist()


def read(path: Path, is_header: IsHeader) -> list[Table]:
    with opened(path) as file:
        rows = [Row(flatten(cells), f"{path}, row {number}") for number, cells in enumerate(rows_of(file), 1)]
    return [Table("lines", rows)]
