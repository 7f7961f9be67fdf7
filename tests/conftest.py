import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

from hierattn.files import lock
from hierattn.runtime import start_tensorflow

start_tensorflow()
settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

REPOSITORY = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that parallel test workers have in common."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def cache(shared):
    os.environ["HIERATTN_CACHE"] = str(shared / "cache")


def pytest_collection_modifyitems(items):
    for item in items:
        if {"demo", "real_data"} & set(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture
def unoptimized():
    """For graphs that run a few times, which is quicker than optimising them."""
    import tensorflow as tf

    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


@pytest.fixture(scope="session")
def real_data():
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real photographs and captions are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def demo(shared):
    """The main job, run once for all the tests: its folder, standard output and standard error."""
    from commands import finish, start

    folder, log = shared / "demo run", shared / "demo.json"
    with lock(shared / "demo.lock"):
        if not log.exists():
            process = start(
                "train", REPOSITORY / "experiments/hier_pg.yaml", "--out", folder, "--set", "evaluation.meteor=false"
            )
            log.write_text(json.dumps(finish(process)))
    return folder, *json.loads(log.read_text())
