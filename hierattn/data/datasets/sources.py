"""Which photographs a data set has, with their captions and splits."""

import copy
from dataclasses import dataclass
from pathlib import Path

from hierattn.config.schema import Data
from hierattn.data.datasets import scenes
from hierattn.data.datasets.held_out import hold_out
from hierattn.data.datasets.photo import Splits
from hierattn.data.datasets.published import read_published
from hierattn.data.datasets.report import ReadReport
from hierattn.data.datasets.split_names import SPLITS
from hierattn.data.datasets.stored_split import NOTHING_STORED, StoredSplit
from hierattn.system import seams
from hierattn.system.errors import UserError
from hierattn.system.files import digest


@dataclass(frozen=True)
class Source:
    splits: Splits
    report: ReadReport

    def describe(self) -> str:
        return self.report.describe({split: [p.captions for p in photos] for split, photos in self.splits.items()})

    def with_held_out(self, data: Data, stored: StoredSplit = NOTHING_STORED) -> "Source":
        report = copy.deepcopy(self.report)
        return Source(_mixed(hold_out(self.splits, data, stored, report)), report)

    def as_stored(self, stored: StoredSplit) -> "Source":
        """Only a run's own images, under its ids and in its splits."""
        own, report = _mixed(stored.select(self.splits)), copy.deepcopy(self.report)
        report.origins = dict.fromkeys(SPLITS, "as in the run")
        if added := self.count - sum(map(len, own.values())):
            report.notes.append(f"{added:,} images were added after the run began, and are left out.")
        return Source(own, report)

    @property
    def count(self) -> int:
        return sum(map(len, self.splits.values()))


def _mixed(splits: Splits) -> Splits:
    """In a fixed order that looks random, so that every shard is a fair sample of its split."""
    return {split: sorted(splits[split], key=lambda photo: digest(photo.id)) for split in SPLITS}


def data_root(data: Data) -> Path:
    if data.layout == "scenes":
        return scenes.ensure(data.scenes)
    if data.layout == "records":
        raise UserError("this needs the photographs, so name the data set itself, not its records")
    if data.root is None:
        raise UserError(f"the {data.name} data set needs --root DIR, the folder with its images and captions")
    if Path(data.root).is_file():
        raise UserError(f"--root must be the folder with the images and captions, and {data.root} is a file")
    if not Path(data.root).is_dir():
        raise UserError(f"the data folder {data.root} does not exist")
    return Path(data.root)


def read_source(data: Data, stored: StoredSplit = NOTHING_STORED, read_files: bool = True) -> Source:
    """The data set in all three splits. An image that `stored` knows keeps its split."""
    source = read_given(data, read_files).with_held_out(data, stored)
    for split, photos in source.splits.items():
        if not photos and stored.everything:
            raise UserError(f"no {split} image is left once the earlier run's images keep their splits; add new images")
        if not photos:
            raise UserError("too few captioned images: training, validation and test each need at least one")
    return source


def read_given(data: Data, read_files: bool = True) -> Source:
    """Reads the data set with only the splits that its files give. Without `read_files`, no image gets a digest."""
    reader = read_published if data.layout == "scenes" else seams.folder_reader.get(read_published)
    return Source(*reader(data_root(data), data, read_files))
