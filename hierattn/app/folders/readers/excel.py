"""Excel workbooks, read with openpyxl."""

from pathlib import Path

from hierattn.app.folders.tables import TOP, IsHeader, Table, is_image_name, no_header, table_of
from hierattn.data.text.cleaning import clean_id
from hierattn.system.errors import UserError


def read(path: Path, is_header: IsHeader) -> list[Table]:
    """Each sheet that has a header, or starts with an image's name. A formula gives its stored value."""
    import openpyxl
    from openpyxl.utils.escape import unescape  # Excel writes a carriage return as _x000D_.

    sheets = {}
    try:
        with path.open("rb") as stream:
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs store a wrong size for the sheet, and rows would be lost.
                sheets[sheet.title] = [
                    [
                        "" if value is None else unescape(value) if isinstance(value, str) else clean_id(value)
                        for value in row
                    ]
                    for row in sheet.iter_rows(values_only=True)
                ]
    except Exception as error:  # openpyxl passes on any error of zipfile or of its XML parser.
        raise UserError(f"cannot read {path} as an Excel workbook ({error})") from None
    tables = []
    for title, rows in sheets.items():
        filled = [(number, cells) for number, cells in enumerate(rows, 1) if any(map(str.strip, cells))]
        headless = bool(filled) and is_image_name(filled[0][1][0])
        start = 0 if headless else next((n + 1 for n, (_, cells) in enumerate(filled[:TOP]) if is_header(cells)), None)
        if start is None:
            tables.append(Table("cells", passed=[f"{title}, row {number}" for number, _ in filled], part=title))
            continue
        titles = [f"{title}, row {number}" for number, _ in filled[: max(start - 1, 0)]]
        header = ["image", "caption"] if headless else filled[start - 1][1]
        tables.append(table_of(iter(filled[start:]), header, path, titles))
        tables[-1].part = title
    if not any(table.rows for table in tables):
        raise no_header(path, next((cells for rows in sheets.values() for cells in rows if any(cells)), []))
    return tables
