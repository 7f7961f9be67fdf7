"""Studies with real runs: in this process, side by side, and on Slurm."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import time

import pytest
from commands import REPOSITORY, SMALL, brief, finish, here, start, stop_at

CODE = """
import hierattn
import tensorflow as tf

class Model(hierattn.models.GlobalCaptioner):
    pass

class Short(hierattn.Reward):
    def score(self, memory, tokens):
        return -{cost} * tf.reduce_sum(tf.cast(tokens > 0, tf.float32), -1)
"""
EXPERIMENT = """
extends: hier_mle
model: {kind: "studied:Model"}
phases: {scst: {objective: scst, reward: "studied:Short"}}
"""
PAIR = """
variants: {baseline: nonatt_ce, rewarded: nonatt_rl}
seeds: 2
claims: [{text: The reward helps, higher: rewarded, lower: baseline}]
slurm: {cpus_per_task: 1, time: 20}
"""
OUTPUTS = ("tables.md", "tables.tex", "results.csv", "curves.png")


@pytest.mark.slow
def test_after_an_edit_to_a_reward_the_study_gets_a_new_run_that_keeps_the_pre_training(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("hierattn.training.job.export_captioner", lambda run, model, folder: folder.mkdir())
    monkeypatch.setattr("hierattn.training.validation.Validation.draw", lambda *_: None)
    (tmp_path / "studied.py").write_text(CODE.format(cost=1))
    (tmp_path / "mine.yaml").write_text(EXPERIMENT)
    (tmp_path / "study.yaml").write_text("variants: {mine: mine.yaml, hot: {experiment: mine, temperature: 3}}")
    command = ["study", tmp_path / "study.yaml", "--out", tmp_path / "out", "--set", *SMALL, *brief(mle=20, scst=2)]
    stop_at(monkeypatch, "mle", 5)
    assert here(*command) == 143 and here(*command) == 0
    greedy, hot = json.loads((tmp_path / "out/study.json").read_text())["rows"]
    trained = json.loads((tmp_path / "out/runs/mine/metrics.json").read_text())["scst"]
    assert greedy["by_seed"]["standard/rouge_l"] == pytest.approx([trained["rouge_l"]])
    assert hot["by_seed"]["standard/rouge_l"] != greedy["by_seed"]["standard/rouge_l"]
    capsys.readouterr()
    (tmp_path / "studied.py").write_text("# A comment changes nothing.\n" + CODE.format(cost=1))
    assert here(*command) == 0 and "1 of 1 runs are finished already" in capsys.readouterr().err
    (tmp_path / "studied.py").write_text(CODE.format(cost=2))
    assert here(*command) == 0 and "Reusing mle" in capsys.readouterr().err
    assert len(list(tmp_path.glob("out/runs/mine*/metrics.json"))) == 2


def pair(folder, out):
    (folder / "pair.yaml").write_text(PAIR)
    settings = [*SMALL, *brief(mle=300, scst=4), "runtime.checkpoint_seconds=0.2"]
    return [folder / "pair.yaml", "--out", folder / out, "--set", *settings]


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    finish(start("study", *pair(folder, "out"), "--jobs", 2))
    return {name: (folder / "out" / name).read_bytes() for name in OUTPUTS}


@pytest.mark.exhaustive
def test_a_study_that_is_killed_gives_the_same_tables(tmp_path, undisturbed):
    command = [*pair(tmp_path, "out"), "--jobs", 2]
    process = start("study", *command, start_new_session=True)
    wait_for(lambda: any(tmp_path.glob("out/runs/*/phases/mle/checkpoint.safetensors")))
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    finish(start("study", *command))
    assert {name: (tmp_path / "out" / name).read_bytes() for name in OUTPUTS} == undisturbed
    assert "Resuming mle" in "".join(path.read_text() for path in tmp_path.glob("out/logs/baseline*"))
    assert "Reusing mle" in (tmp_path / "out/logs/rewarded-seed1.log").read_text()


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    """A cluster of this one computer, with its own keys, ports and state."""
    if not shutil.which("slurmctld") or os.geteuid():
        pytest.skip("it needs root, and Debian's slurmctld, slurmd and slurm-client")
    home, user, ports = tmp_path_factory.mktemp("slurm"), getpass.getuser(), []
    for _ in range(2):
        with socket.create_server(("127.0.0.1", 0)) as free:
            ports.append(free.getsockname()[1])
    host = socket.gethostname().partition(".")[0]
    (home / "key").write_bytes(os.urandom(64))
    (home / "key").chmod(0o600)
    settings = f"""ClusterName=test SlurmctldHost={host}(127.0.0.1) SlurmUser={user} SlurmctldPort={ports[0]}
        SlurmdPort={ports[1]} AuthInfo=socket={home}/munge,cred_expire=5 StateSaveLocation={home} SlurmdSpoolDir={home}
        SlurmctldPidFile={home}/controller.pid SlurmdPidFile={home}/node.pid ProctrackType=proctrack/linuxproc
        TaskPlugin=task/none MpiDefault=none SelectType=select/cons_tres SelectTypeParameters=CR_CPU ReturnToService=2
        SlurmdParameters=config_overrides SchedulerParameters=sched_interval=1,batch_sched_delay=0""".split()
    settings += [f"NodeName={host} NodeAddr=127.0.0.1 CPUs=2", f"PartitionName=all Nodes={host} Default=YES"]
    (home / "slurm.conf").write_text("\n".join(settings) + "\n")
    monkeypatch.setenv("SLURM_CONF", str(home / "slurm.conf"))
    munge = ["munged", "--foreground", "--force", f"--key-file={home}/key", f"--socket={home}/munge"]
    daemons = [subprocess.Popen([*munge, f"--pid-file={home}/munge.pid", f"--seed-file={home}/seed"])]
    try:
        wait_for((home / "munge").exists)
        daemons += [subprocess.Popen([name, "-D"]) for name in ("slurmctld", "slurmd")]
        wait_for(lambda: "idle" in subprocess.getoutput("sinfo"))
        yield
        subprocess.run(["scancel", "--user", user], check=False)
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()


@pytest.mark.exhaustive
def test_a_study_that_slurm_pre_empts_gives_the_same_tables(tmp_path, undisturbed, slurm):
    command = [*pair(tmp_path, "out"), "--slurm"]
    threads = {"TF_NUM_INTRAOP_THREADS": os.environ.get("TF_NUM_INTRAOP_THREADS", str(max(1, os.cpu_count() // 2)))}
    process = start("study", *command, environment=threads)
    wait_for((tmp_path / "out/runs/baseline/phases/mle/checkpoint.safetensors").exists)
    job = next(tmp_path.glob("out/logs/baseline/*_submitted.pkl")).name.partition("_")[0]
    subprocess.run(["scontrol", "requeue", job], check=True)
    process.kill()  # The jobs go on, and the same command finds them.
    process.communicate()
    _, errors = finish(start("study", *command, environment=threads))
    assert "is job" not in errors
    assert {name: (tmp_path / "out" / name).read_bytes() for name in OUTPUTS} == undisturbed
    assert "Resuming mle" in next(tmp_path.glob("out/logs/baseline/*.out")).read_text()
    assert "Reusing mle" in next(tmp_path.glob("out/logs/rewarded/*.out")).read_text()


@pytest.mark.slow
def test_the_example_notebook(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(REPOSITORY / "examples/notebook.ipynb", 4)
    # The notebook's first cell of code has the settings, and here they are smaller.
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    first.source += (
        f"\nSETTINGS = {[*SMALL, *brief(mle=10)]}\nADVERSARIAL = {brief(discriminator=2, scst=2)}\nSEEDS = 1"
    )
    first.source += (
        "\nimport tensorflow as tf\ntf.config.optimizer.set_experimental_options({'disable_meta_optimizer': 1})"
    )
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    shown = [
        out.data.get("text/html", "") for cell in notebook.cells for out in cell.get("outputs", ()) if "data" in out
    ]
    assert sum("<table" in page for page in shown) == 4 and sum("data:image/png" in page for page in shown) == 1
    result = json.loads((tmp_path / "runs/notebook/phases/scst/result.json").read_text())
    last = result["training"][-1]
    assert last["reward"] == pytest.approx(last["reward_log_discriminator"] + 5 * last["reward_cider"], abs=1e-4)
    assert last["kl"] >= 0 and result["best"]["brevity"] == max(x["brevity"] for x in result["validation"])
    (origin,) = json.loads((tmp_path / "runs/notebook/provenance.json").read_text())["starts"]
    assert origin["tensorflow"][0] == "2" and origin["cores"] == os.cpu_count() and origin["command"]
