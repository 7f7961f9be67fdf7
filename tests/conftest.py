import os
from pathlib import Path

import pytest
from hypothesis import settings

from hierattn.runtime import start_tensorflow

start_tensorflow()
settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

REPOSITORY = Path(__file__).parents[1]


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["HIERATTN_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    return Path(os.environ["HIERATTN_CACHE"])


@pytest.fixture(scope="session")
def real_data():
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real photographs and captions are not in ../shared/data")
    return folder
