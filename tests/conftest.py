import json
import os
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

from hierattn.system.files import lock
from hierattn.system.runtime import releasing_graphs, start_tensorflow

if not os.environ.get("HIERATTN_TEST_GPU"):
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
if "PYTEST_XDIST_WORKER" in os.environ:  # The workers use the cores already.
    os.environ |= {"TF_NUM_INTRAOP_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
os.environ["HIERATTN_PRECISION"] = "float32"
# Converting a network takes seconds, so only the tests that ask for the `engine` fixture use the engine.
os.environ["HIERATTN_ENGINE"] = "tensorflow"
start_tensorflow()
import tensorflow as tf  # noqa: E402

tf.config.experimental.enable_tensor_float_32_execution(False)  # It rounds to 10 bits, and parity needs 1e-4.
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


def pytest_collection_modifyitems(config, items):
    for item in items:
        for marker in ("real_weights", "exhaustive"):
            if item.get_closest_marker(marker) and marker not in config.option.markexpr:
                item.add_marker(pytest.mark.skip(reason=f"it runs only with -m {marker}"))
        if {"demo", "real_data"} & set(item.fixturenames):
            item.add_marker("slow")
    # One worker runs the demo at once, so that no other has to wait for it.
    waiting = [item for item in items if "demo" in item.fixturenames]
    items[:] = waiting[:1] + [item for item in items if item not in waiting] + waiting[1:]


@pytest.fixture(autouse=True)
def unoptimized(request):
    """Most graphs here run a few times, which is quicker than optimising them."""
    wanted = request.node.get_closest_marker("optimized")
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not wanted})


@pytest.fixture(autouse=True)
def graphs_are_released():
    with releasing_graphs():
        yield


@pytest.fixture
def engine(monkeypatch):
    monkeypatch.setenv("HIERATTN_ENGINE", "openvino")


@pytest.fixture
def tiny_model(tmp_path_factory, monkeypatch):
    """Stands in for SmolVLM and SigLIP."""
    import tiny_siglip
    import tiny_smolvlm

    if not (models := tmp_path_factory.getbasetemp() / "models").exists():
        tiny_smolvlm.write(models, tiny_smolvlm.SMALLER)
        tiny_smolvlm.write(models)
        tiny_siglip.write(models)
    monkeypatch.setenv("HIERATTN_MODELS", str(models))


@pytest.fixture(scope="session")
def faults(tmp_path_factory):
    """Small invented inputs, with a folder for each kind of fault."""
    folder = tmp_path_factory.mktemp("faults")
    with tarfile.open(REPOSITORY / "tests/faults/inputs.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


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
                "train",
                REPOSITORY / "experiments/hier_pg.yaml",
                "--out",
                folder,
                "--set",
                "evaluation.meteor=false",
                optimized=True,
            )
            log.write_text(json.dumps(finish(process)))
    return folder, *json.loads(log.read_text())
