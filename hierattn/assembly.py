"""Joins the application to the library, for the commands and for the names in `hierattn/__init__.py`."""

from pathlib import Path

from hierattn.system import seams


def join_application() -> None:
    """The library needs none of it, so the folder `app` may be absent."""
    if (Path(__file__).with_name("app") / "__init__.py").exists():
        seams.folder_reader.filled_by = "hierattn.app.folders.folder:read_folder"
        seams.engine.filled_by = "hierattn.app.engine.encoders:OPENVINO"
        seams.pretrained_family.filled_by = "hierattn.app.finetuning.family:find_family"
        seams.phase_steps.filled_by = "hierattn.app.finetuning.steps:STEPS"
