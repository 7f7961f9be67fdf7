"""The library, which is the two papers, works without the application."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import REPOSITORY, SMALL, UNOPTIMIZED, brief, load_config

from hierattn.data.datasets.sources import read_source
from hierattn.system import seams


@pytest.mark.slow
def test_the_main_job_runs_without_the_application(tmp_path):
    for folder in ("hierattn", "experiments", "tools"):
        shutil.copytree(REPOSITORY / folder, tmp_path / folder, ignore=shutil.ignore_patterns("app"))
    command = [sys.executable, "-c", UNOPTIMIZED, "tools/train.py", "experiments/hier_pg.yaml", "--out", "run"]
    command += ["--set", *SMALL, *brief(mle=2, discriminator=2, policy_gradient=2)]
    check = "import hierattn; print(hierattn.__file__)"
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}, "text": True}
    assert Path(subprocess.check_output([sys.executable, "-c", check], **options).strip()).is_relative_to(tmp_path)
    subprocess.run(command, check=True, **options)
    assert list(json.loads((tmp_path / "run/metrics.json").read_text())) == ["mle", "policy_gradient"]
    assert (tmp_path / "run/saved_model/saved_model.pb").exists() and any((tmp_path / "run/tensorboard").iterdir())


@pytest.mark.parametrize(("data", "folder"), [("coco", "coco_5k"), ("flickr8k", "flickr8k")])
def test_the_library_reads_the_published_data_sets_as_the_application_does(data, folder, real_data, monkeypatch):
    settings = load_config("hier_mle", data, str(real_data / folder)).data
    with_application = read_source(settings, read_files=False).splits
    monkeypatch.setattr(seams.folder_reader, "filled_by", None)
    assert read_source(settings, read_files=False).splits == with_application and with_application["test"]
