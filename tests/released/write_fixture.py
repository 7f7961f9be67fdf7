"""Writes the archive of what a release stores. Give it a checkout of that release, never today's code:

python tests/released/write_fixture.py CHECKOUT tests/released/COMMIT.tar.xz
"""

import csv
import importlib.util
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
FIRST = {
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
LOOSE = ["--data", "custom", "--root", "loose", "--set", "evaluation.meteor=false"]
TOY = ["data.global_encoder.kind=toy", "data.local_encoder.kind=toy"]
SECOND = {
    "hier_pg": FIRST["hier_pg"],
    "own_experiment": ["train", "mine.yaml", *LOOSE, *TOY, *SMALL[3:], "phases.mle.validations=2"],
    "finetune": ["train", "finetune", *LOOSE, "phases.mle={steps: 40, learning_rate: 0.02, validations: 2}"],
}
THIRD = {
    "hier_pg": FIRST["hier_pg"],
    "own_experiment": SECOND["own_experiment"],
    "finetune": [*SECOND["finetune"], "phases.refit.steps=2"],
    "context_co_attention": FIRST["context_co_attention"],
}
COMMANDS = {"fd1f591": FIRST, "1dafe1d": SECOND, "46a0232": THIRD}
#: Each of these runs has a copy that got SIGTERM in the given step of the given phase.
STOPPED = {
    "hier_pg": ("policy_gradient", 2),
    "own_photos": ("mle", 3),
    "own_experiment": ("mle", 3),
    "finetune": ("mle", 30),
    "detector": ("detector", 2),
}
#: 1dafe1d lets the data file override these epochs.
OWN_EXPERIMENT = "extends: global_mle\nphases: {mle: {epochs: 3, learning_rate: 0.05}}\n"


def scenes_module():
    name = "hierattn.data.scenes" if importlib.util.find_spec("hierattn.data") else "hierattn.datasets.scenes"
    return importlib.import_module(name)


def drafts(root, command):
    """A folder for each kind of caption store. Of its three drafts, the second is accepted and the third corrected."""
    from hierattn.captions.csv_store import CsvStore
    from hierattn.captions.sidecar_store import SidecarStore
    from hierattn.captions.store import Caption, Change
    from hierattn.captions.xmp_store import EmbeddedStore, XmpStore

    stores = {"csv": lambda: CsvStore(root / "csv/captions.csv"), "sidecars": SidecarStore, "xmp": XmpStore,
              "embed": EmbeddedStore}  # fmt: skip
    for kind, open_store in stores.items():
        (folder := root / kind).mkdir(parents=True)
        for number in range(3):
            scenes_module().draw(number).save(folder / f"{number}.jpg")
        extra = {"csv": [str(folder / "captions.csv")], "sidecars": ["--num", "2"]}.get(kind, [])
        assert command(["caption", "hier_pg", str(folder), f"--{kind}", *extra]) == 0
        with open_store() as store:
            for image, text in ((folder / "1.jpg", None), (folder / "2.jpg", "Corrected.")):
                old = store.captions(image)[0]
                assert store.change([Change(image, old, Caption(text or old.text.split("\n")[0], False))])


def own_photos(root):
    """Unequal numbers of captions, rare words, a copied photograph, and folders that are named like splits."""
    scenes = scenes_module()
    rows = [["image", "caption"]]
    for number in range(14):
        name = f"{'test' if number > 11 else 'train'}/{number}.png"
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        scenes.draw(number % 13).save(root / name)
        rows += [[name, f"Straße {text}"] for text in (scenes.captions(number % 13) * 2)[: 1 + number % 7]]
    with (root / "captions.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)


def loose_photos(root):
    """No split is given, so the release draws one."""
    scenes = scenes_module()
    root.mkdir()
    for number in range(30):
        scenes.draw(number).save(root / f"{number}.png")
    (root / "captions.json").write_text(json.dumps({f"{n}.png": scenes.captions(n)[:2] for n in range(30)}))


def stop_at(label, step):
    from tqdm import tqdm

    update = tqdm.update

    def counting(bar, n=1):
        update(bar, n)
        if getattr(bar, "desc", None) == label and bar.n == step:
            tqdm.update = update
            signal.raise_signal(signal.SIGTERM)

    tqdm.update = counting


def main(checkout, archive):
    work = Path("/tmp/hierattn-release")
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    os.chdir(work)
    os.environ["HIERATTN_CACHE"] = str(work / "cache")
    sys.path[:0] = [str(checkout), str(checkout / "tests")]
    import hierattn
    from hierattn.cli.main import main as command

    scenes = scenes_module()
    assert Path(hierattn.__file__).is_relative_to(checkout)
    commands = COMMANDS[archive.name.removesuffix(".tar.xz")]
    if "own_photos" in commands:
        own_photos(work / "photos")
    if "finetune" in commands:
        import tiny_smolvlm

        loose_photos(work / "loose")
        (work / "mine.yaml").write_text(OWN_EXPERIMENT)
        tiny_smolvlm.write(work / "models")
        if commands is THIRD:
            import tiny_siglip

            tiny_smolvlm.write(work / "models", tiny_smolvlm.SMALLER)
            tiny_siglip.write(work / "models")
            os.environ["HIERATTN_ENGINE"] = "tensorflow"
        os.environ |= {"HIERATTN_MODELS": str(work / "models"), "HIERATTN_PRECISION": "float32"}
    expected = {}
    for name, arguments in commands.items():
        assert command([*arguments, "--out", name]) == 0
        expected[name] = {"command": arguments}
        if name != "detector":
            captioner, pictures = hierattn.Captioner.load(name), [scenes.draw(n) for n in range(100, 104)]
            expected[name]["captions"] = captioner.caption(pictures)
            expected[name]["beam_captions"] = captioner.caption(pictures, beam=2)
    for name in STOPPED.keys() & commands.keys():
        stop_at(*STOPPED[name])
        assert command([*commands[name], "--out", f"{name}_stopped"]) == 128 + signal.SIGTERM
    if commands is THIRD:
        drafts(work / "drafts", command)
    (work / "expected.json").write_text(json.dumps(expected, indent=1))

    def wanted(member):  # TensorBoard's files are large, are never read back, and carry the computer's name.
        member.uname = member.gname = ""
        return None if Path(member.name).name in ("tensorboard", "digests", "features", "thumbnails") else member

    with tarfile.open(archive, "w:xz") as packed:
        packed.add(work, ".", filter=wanted)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
