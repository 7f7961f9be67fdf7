"""Interrupted, failing and distributed runs, against one plain run."""

import json
import resource
import signal
import socket
import time

import numpy as np
import pytest
from commands import SMALL, assert_same_weights, brief, finish, here, refusal, start, weights
from safetensors import safe_open

pytestmark = pytest.mark.slow

SETTINGS = [
    "hier_pg",
    "--set",
    *SMALL,
    *brief(mle=30, discriminator=40),
    "phases.policy_gradient=null",
    "runtime.checkpoint_seconds=0",
    "model.kind=global",  # One branch traces in half the time.
    "discriminator.kind=global_coherence",
]


def saved_step(path):
    with safe_open(path, "np") as stored:
        return json.loads(stored.metadata()["note"])["step"]


def wait_for(path, process):
    deadline = time.monotonic() + 500
    while not path.exists():
        assert process.poll() is None and time.monotonic() < deadline, process.stderr.read()
        time.sleep(0.005)


def test_a_run_that_is_killed_again_and_again_ends_like_an_uninterrupted_one(tmp_path, capsys):
    plain, run = tmp_path / "plain", tmp_path / "run"
    assert here("train", "--out", plain, *SETTINGS) == 0

    def checkpoint(phase):
        return run / "phases" / phase / "checkpoint.safetensors"

    process = start("train", "--out", run, *SETTINGS)
    wait_for(run / "phases/mle/captioner.safetensors", process)
    process.send_signal(signal.SIGSTOP)
    assert "another process is writing" in refusal(capsys, "train", "--out", run, *SETTINGS)
    process.kill()
    finish(process, -signal.SIGKILL)

    before = checkpoint("mle").read_bytes()
    limit = len(before) // 2  # Like a disk that fills while the checkpoint is written.
    full = start(
        "train", "--out", run, *SETTINGS, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert "error: " in finish(full, 1)[1] and checkpoint("mle").read_bytes() == before

    process = start("train", "--out", run, *SETTINGS)
    wait_for(checkpoint("discriminator"), process)
    process.send_signal(signal.SIGINT)
    errors = finish(process, 128 + signal.SIGINT)[1]
    assert f"Saved discriminator at step {saved_step(checkpoint('discriminator'))}." in errors

    assert here("train", "--out", run, *SETTINGS) == 0 and "Resuming discriminator" in capsys.readouterr().err
    assert_same_weights(weights(run), weights(plain))
    assert (run / "metrics.json").read_text() == (plain / "metrics.json").read_text()
    assert not list(run.rglob("*.partial"))


def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, capsys, monkeypatch):
    from hierattn.training.step import Update

    update = Update.__call__

    def poisoned(self, batch, seed, number, rate):
        return update(
            self, batch | {"global": batch["global"] * (float("nan") if number == 4 else 1)}, seed, number, rate
        )

    monkeypatch.setattr(Update, "__call__", poisoned)
    message = refusal(
        capsys,
        "train",
        "global_mle",
        "--out",
        tmp_path,
        "--set",
        *SMALL,
        *brief(mle=20),
        "runtime.checkpoint_seconds=0",
    )
    assert "nan at step 4 of mle" in message and saved_step(tmp_path / "phases/mle/checkpoint.safetensors") == 3


@pytest.fixture(scope="module")
def every_objective(tmp_path_factory):
    """An experiment that mixes the two papers, and a run of its first phase on one device."""
    folder = tmp_path_factory.mktemp("distributed")
    (folder / "all.yaml").write_text(
        "extends: hier_pg\nmodel: {kind: global}\ndiscriminator: {kind: co_attention, mismatched: true}\n"
        "phases: {scst: {objective: scst, reward: log_discriminator, cider_weight: 5, discriminator_steps: 0,\n"
        "                retrieval_weight: 0.1},\n"
        "         gumbel: {objective: gumbel, discriminator_steps: 0}, policy_gradient: {discriminator_steps: 0}}\n"
    )
    settings = ["--set", *SMALL, "model.dropout=0", "evaluation.test=false", *brief(mle=3)]
    assert here("train", "global_mle", "--out", folder / "plain", *settings) == 0
    return [
        folder / "all.yaml",
        *settings,
        *brief(discriminator=2, policy_gradient=2, scst=2, gumbel=2),
    ], folder / "plain"


def assert_like_one_device(run, plain):
    ours, theirs = (json.loads((folder / "phases/mle/result.json").read_text())["training"] for folder in (run, plain))
    assert ours == [pytest.approx(point, rel=1e-3) for point in theirs]
    ours, theirs = weights(run, "mle"), weights(plain)
    errors = np.concatenate([np.abs(ours[name] - theirs[name]).ravel() for name in theirs])
    # Adam turns the rounding of a gradient that is nearly zero into a whole step, so a few weights may differ.
    assert np.quantile(errors, 0.98) < 2e-5
    assert (run / "saved_model").exists()


@pytest.mark.exhaustive
def test_two_logical_devices(every_objective, tmp_path):
    settings, plain = every_objective
    finish(start("train", "--out", tmp_path, *settings, "runtime.distribute=mirrored", "runtime.cpu_devices=2"))
    assert_like_one_device(tmp_path, plain)
    assert (tmp_path / "phases/gumbel/result.json").exists()


@pytest.mark.exhaustive
def test_two_workers_on_loopback(every_objective, tmp_path):
    settings, plain = every_objective
    settings = [*settings, "phases={policy_gradient: null, scst: null, gumbel: null}"]
    with socket.socket() as first, socket.socket() as second:
        for reserved in (first, second):
            reserved.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{reserved.getsockname()[1]}" for reserved in (first, second)]}
    workers = [
        start("train", "--out", tmp_path, *settings, "runtime.distribute=multi_worker",
              environment={"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})})
        for index in range(2)
    ]  # fmt: skip
    try:
        outputs = [finish(worker)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert "tensorboard" in outputs[0] and not outputs[1]
    assert_like_one_device(tmp_path, plain)


def test_sigterm_stops_a_worker_during_extraction(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        cluster = {
            "cluster": {"worker": [f"127.0.0.1:{reserved.getsockname()[1]}"]},
            "task": {"type": "worker", "index": 0},
        }
    environment = {"TF_CONFIG": json.dumps(cluster), "HIERATTN_CACHE": str(tmp_path / "cache")}
    settings = ["--set", "runtime.distribute=multi_worker", "data.scenes=400", "data.shard_size=1"]
    worker = start("train", "hier_mle", "--out", tmp_path / "run", *settings, environment=environment)
    assert any("Extracting" in line for line in worker.stderr)
    worker.terminate()
    finish(worker, 128 + signal.SIGTERM)
    assert not list(tmp_path.glob("cache/records/*/manifest.json"))
