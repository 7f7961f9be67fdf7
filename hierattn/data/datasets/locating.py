"""Finds the files of captions and boxes in a data set's folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from hierattn.data.images.finding import SYSTEM_FOLDER

#: A folder with one of these is a run or records that the user keeps beside the photographs.
OUR_OUTPUTS = ("run.json", "detector.json", "manifest.json")


def text_files(root: Path, suffixes: Sequence[str]) -> list[Path]:
    """Files in `root` and one folder down, which is where downloads unpack their text."""

    def shown(folder: Path) -> list[os.DirEntry[str]]:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not entry.name.startswith((".", "~$"))]

    tops = [top for top in shown(root) if not SYSTEM_FOLDER.fullmatch(top.name)]
    folders = [Path(top) for top in tops if not top.is_file(follow_symlinks=False) and os.path.isdir(top)]
    below = [
        x for folder in folders if not any((folder / name).exists() for name in OUR_OUTPUTS) for x in shown(folder)
    ]
    return sorted(Path(entry) for entry in tops + below if os.path.splitext(entry.name)[1].lower() in suffixes)


def named_file(root: Path, setting: str) -> Path:
    """The setting was made absolute from the working directory. The root is tried after that."""
    path = Path(setting)
    if not path.exists() and path.is_relative_to(Path.cwd()) and (root / path.relative_to(Path.cwd())).exists():
        return root / path.relative_to(Path.cwd())
    return path
