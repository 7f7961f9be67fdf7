"""Writes the archive of what a release stores. Run it with a checkout of that release, never with today's code:

python tests/released/write_fixture.py CHECKOUT tests/released/release_1.tar.xz
"""

import csv
import json
import os
import shutil
import signal
import sys
import tarfile
from pathlib import Path

SMALL = [
    "text.min_count=1", "evaluation.meteor=false", "decoding.max_steps=12", "model.embedding=8", "model.units=8",
    "model.local_units=8", "model.projection=8", "discriminator.units=8",
]  # fmt: skip
SCENES = ["--set", "data.scenes=20", *SMALL]
OWN = ["--data", "custom", "--root", "photos", "--set", "data.global_encoder.kind=toy", "data.local_encoder.kind=toy",
       "data.local_encoder.objects=10", "evaluation.meteor=false", *SMALL[3:]]  # fmt: skip
DETECTOR = ["train_detector", "faster_rcnn", "--set", "data.scenes=20", "detector.steps=4", "detector.validations=1"]


def steps(**counts):
    own = "batch_size: 4, validations: 2, rollouts: 2"
    return [f"phases.{name}={{steps: {count}, {own}}}" for name, count in counts.items()]


LEARN = [*steps(mle=60), "phases.mle.learning_rate=0.05"]
COMMANDS = {
    "hier_pg": ["train", "hier_pg", *SCENES, *LEARN, *steps(discriminator=4, policy_gradient=4)],
    "global_sentence": ["train", "hier_pg_sentence", *SCENES, "model.kind=global", *LEARN,
                        *steps(discriminator=2, policy_gradient=2)],
    "local_mle": ["train", "local_mle", *SCENES, *LEARN],
    "context_co_attention": ["train", "gan7_gumbel_st_fm", *SCENES, *LEARN, *steps(discriminator=2, gumbel=2)],
    "nonatt_joint": ["train", "gan4_scst_joint_cider_nonatt", *SCENES, *LEARN, *steps(discriminator=2, scst=2)],
    "att2all_ce": ["train", "att2all_ce", *SCENES, *LEARN],
    "sentinel_ce": ["train", "sentinel_ce", *SCENES, *LEARN],
    "own_photos": ["train", "hier_best", *OWN, *steps(mle=12, scst=2)],
    "detector": DETECTOR,
}  # fmt: skip
#: Copies of those runs that got SIGTERM in the given phase's given step.
STOPPED = {"hier_pg": ("policy_gradient", 2), "own_photos": ("mle", 3), "detector": ("detector", 2)}


def own_photos(root):
    """Unequal numbers of captions, rare words, a copied photograph, and folders that are named like splits."""
    from hierattn.data import scenes

    rows = [["image", "caption"]]
    for number in range(14):
        name = f"{'test' if number > 11 else 'train'}/{number}.png"
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        scenes.draw(number % 13).save(root / name)
        rows += [[name, f"Straße {text}"] for text in (scenes.captions(number % 13) * 2)[: 1 + number % 7]]
    with (root / "captions.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)


def stop_at(label, step):
    from tqdm import tqdm

    update = tqdm.update

    def counting(bar, n=1):
        update(bar, n)
        if bar.desc == label and bar.n == step:
            tqdm.update = update
            signal.raise_signal(signal.SIGTERM)

    tqdm.update = counting


def main(checkout, archive):
    work = Path("/tmp/hierattn-release")
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    os.chdir(work)
    os.environ["HIERATTN_CACHE"] = str(work / "cache")
    sys.path.insert(0, str(checkout))
    import hierattn
    from hierattn.cli.main import main as command
    from hierattn.data import scenes

    assert Path(hierattn.__file__).is_relative_to(checkout)
    own_photos(work / "photos")
    expected = {}
    for name, arguments in COMMANDS.items():
        assert command([*arguments, "--out", name]) == 0
        expected[name] = {"command": arguments}
        if name != "detector":
            captioner, pictures = hierattn.Captioner.load(name), [scenes.draw(n) for n in range(100, 104)]
            expected[name]["captions"] = captioner.caption(pictures)
            expected[name]["beam_captions"] = captioner.caption(pictures, beam=2)
    for name, place in STOPPED.items():
        stop_at(*place)
        assert command([*COMMANDS[name], "--out", f"{name}_stopped"]) == 128 + signal.SIGTERM
    (work / "expected.json").write_text(json.dumps(expected, indent=1))

    def wanted(member):  # TensorBoard's files are large, are never read back, and carry the computer's name.
        member.uname = member.gname = ""
        return None if Path(member.name).name in ("tensorboard", "digests") else member

    with tarfile.open(archive, "w:xz") as packed:
        packed.add(work, ".", filter=wanted)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
