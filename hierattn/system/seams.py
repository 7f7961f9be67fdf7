"""The four places where the application joins the library. `hierattn/assembly.py` fills them.

The library works with all four empty. Each is loaded when it is first asked for, so that a command starts quickly.
"""

import functools
import pkgutil
from typing import TypeVar

Part = TypeVar("Part")


class Seam:
    def __init__(self) -> None:
        #: What the application gives, as `module:name`.
        self.filled_by: str | None = None

    def get(self, default: Part) -> Part:
        """The application's part, which has the interface of the library's `default`."""
        return _load(self.filled_by) if self.filled_by else default


_load = functools.cache(pkgutil.resolve_name)

#: Reads a folder's images with their captions and splits. See `data/datasets/sources.py`.
folder_reader = Seam()
#: Runs encoders faster than TensorFlow does. See `data/encoders/runners.py`.
engine = Seam()
#: Finds a pretrained captioner's family by its name. See `runs/family.py`.
pretrained_family = Seam()
#: Steps that go with each phase of training. See `training/job.py`.
phase_steps = Seam()
