"""What `caption` shows of its results: lines, JSON, attention pictures and the page."""

import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hierattn.app.folders.stores.base import Caption
from hierattn.runs.source import CaptionerSource
from hierattn.system import files
from hierattn.system.console import say, write
from hierattn.system.errors import UserError

if TYPE_CHECKING:
    from hierattn.app.captioning.description import Description


def picture_paths(images: Sequence[Path], folder: Path) -> dict[Path, dict[str, Path]]:
    """Where each image's attention pictures go. Images in different folders may share a name, and are numbered."""
    paths, taken = {}, set()
    for image in images:
        name, number = image.stem[:50], 1
        while name.casefold() in taken:
            number += 1
            name = f"{image.stem[:50]}-{number}"
        taken.add(name.casefold())
        paths[image] = {kind: folder / f"{name}.{kind}.png" for kind in ("global_attention", "local_attention")}
    return paths


class Views:
    def __init__(self, options: Namespace, source: CaptionerSource, images: Sequence[Path]) -> None:
        self.options, self.source, self.images = options, source, images
        self.pictures = picture_paths(images, options.attention) if options.attention else {}
        self.as_json: list[dict[str, Any]] = []
        self.skipped: list[str] = []  # Each file that could not be captioned, with the reason.
        self.entries: dict[Path, dict[str, Any]] = {}

    def add(self, image: Path, result: "Description") -> None:
        from hierattn.app.captioning.description import as_json
        from hierattn.app.server.page import page_entry

        self.as_json.append(as_json(str(image), result))
        for found in (result, *result.alternatives):
            if not self.options.json:
                write(f"{image}\t{found.caption}", sys.stdout)
            if found.truncated:
                say(f"A caption of {image} was cut off at the limit on its length.")
        if self.options.attention:
            self._write_pictures(image, result)
        if self.options.html:
            self.entries[image] = page_entry(str(image), result, self.source.folder.name)

    def _write_pictures(self, image: Path, result: "Description") -> None:
        from hierattn.plots.attention import png

        for kind, figure in result.figures().items():
            with files.replacing(self.pictures[image][kind]) as scratch:
                scratch.write_bytes(png(figure))

    def write_page(self, stored_captions: Callable[[Path], list[Caption]]) -> None:
        """The page holds every image, also those that had their captions before this job."""
        from hierattn.app.server.page import entries_in, page, stored_entry

        earlier = {(entry["photo"], entry["caption"]): entry for entry in entries_in(self.options.html)}
        entries = []
        for image in self.images:
            captions, new = stored_captions(image), self.entries.get(image)
            if new and (not captions or captions[0].text.split("\n")[0] == new["caption"]):
                entries.append(new)
            elif captions:
                try:
                    entry = stored_entry(image, captions)
                except UserError as error:
                    say(f"The page leaves out {error}")
                    self.skipped.append(str(error))
                    continue
                # The earlier page has the attention of a draft that is still the same.
                same = earlier.get((entry["photo"], entry["caption"])) if captions[0].is_draft else None
                if same and same["alternatives"] == entry["alternatives"]:
                    entry = {"marks": entry["marks"], **same, "name": entry["name"]}
                entries.append(entry)
        if entries:
            files.write_text(self.options.html, page(entries, skipped=list(dict.fromkeys(self.skipped))))
