"""A prompt for each image, from a template such as "A photograph of {name}" and the columns of a CSV file."""

import re
from collections.abc import Sequence
from pathlib import Path

from hierattn.app.folders.columns import key_of
from hierattn.app.folders.stores.csv_sheet import Sheet
from hierattn.system import files
from hierattn.system.errors import UserError, suggest

FIELD = re.compile(r"\{(\w[\w -]*)\}")


def prompts_from_facts(template: str, path: Path, images: Sequence[Path]) -> list[str | UserError]:
    """An image that lacks one of the facts gets an error in the place of its prompt."""
    if not path.is_file():
        raise UserError(f"the prompt takes facts from {path}, and there is no such file")
    sheet, wanted = Sheet(files.read_text(path), path, for_facts=True), FIELD.findall(template)
    for name in wanted:
        if key_of(name) not in map(key_of, sheet.names):
            raise UserError(f"the prompt has {{{name}}}, and {path} has no such column; {suggest(name, sheet.names)}")

    def fill(image: Path) -> str | UserError:
        facts = {name: sheet.facts(image, name) for name in wanted}
        for name, values in facts.items():
            if len(values) != 1:
                found = f"both {values[0]!r:.40} and {values[1]!r:.40} as its {name}" if values else f"no {name} for it"
                return UserError(f"{image}: {path} has {found}")
        return FIELD.sub(lambda field: facts[field[1]][0], template)

    return [fill(image) for image in images]
