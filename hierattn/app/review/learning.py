"""Fine-tunes the drafting model on a person's captions, in another process, and adopts it if it is better."""

import dataclasses
import itertools
import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hierattn.app.review.collection import Collection
from hierattn.app.review.drafting import Drafter
from hierattn.app.review.journal import Event
from hierattn.app.review.model_process import NICENESS, ModelChoice
from hierattn.data.datasets.split_names import SEEDED
from hierattn.data.datasets.stored_split import StoredSplit
from hierattn.metrics.estimate import FEWEST_IMAGES
from hierattn.metrics.scores import TITLES
from hierattn.runs.directory import SPLIT
from hierattn.runs.family import family_of
from hierattn.runs.run import UNTRAINED, Run, is_run, read_description
from hierattn.system import files
from hierattn.system.console import INTERVAL_VARIABLE
from hierattn.system.errors import UserError

#: With fewer, too few are held out to tell a better model from a worse one.
FEWEST_CAPTIONS = 20
HELD_OUT = 0.15
ROUND = re.compile(r"round-\d+")
PROGRESS = re.compile(r"(\w+): +\d+%.*\| (\d+)/(\d+) \[[\d:]+<([\d:]+)")
#: The training process imports this very package, wherever it was started from.
PACKAGES = Path(__file__).parents[3]
STAGES = {"extract": "Looking at the photographs", "mle": "Training", "caption": "Captioning the held-out photographs"}


@dataclass(frozen=True)
class LearningStatus:
    state: str = "idle"  # Or "running" or "ended".
    text: str = ""
    done: int = 0
    total: int = 0
    left: str = ""


class Learner:
    def __init__(self, collection: Collection, drafter: Drafter, settings: Sequence[str] = ()) -> None:
        """`settings` are the user's own for the training command."""
        self.collection, self.drafter, self.settings = collection, drafter, settings
        self.progress = LearningStatus()
        self._process: subprocess.Popen[str] | None = None
        self._is_stopped, self._lock = False, threading.Lock()

    def start(self) -> None:
        with self._lock:
            if self.progress.state == "running":
                return
            items = [x for x in self.collection.everything() if x.status in ("accepted", "edited", "yours")]
            if len(items) < FEWEST_CAPTIONS:
                raise UserError(f"learning needs {FEWEST_CAPTIONS} reviewed captions, and there are {len(items)}")
            folders = (self.collection.workspace / f"round-{number}" for number in itertools.count(1))
            folder = next(path for path in folders if not os.path.lexists(path))
            # The person goes on working, so training reads a copy of the captions as they are now.
            captions = [{"image": x.name, "caption": text} for x in items for text in (x.text, *x.others)]
            files.write_json(folder / "captions.json", captions)
            self._is_stopped, self.drafter.is_paused = False, True
            self.progress = LearningStatus("running", f"Starting to learn from {len(items):,} photographs.")
            threading.Thread(target=self._learn, args=(folder,), daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            if self._process:
                self._process.kill()

    def _command(self, choice: ModelChoice, folder: Path) -> list[str]:
        source = is_run(Path(choice.run))
        kind = read_description(Path(choice.run))["config"]["model"]["kind"] if source else choice.run
        entry = f"import sys; sys.path[0] = {str(PACKAGES)!r}; from hierattn.cli.main import main; sys.exit(main())"
        command = [sys.executable, "-c", entry, "train", "finetune" if family_of(kind).takes_prompts else "hier_mle"]
        command += ["--data", "custom", "--root", str(self.collection.folder), "--out", str(folder)]
        if source:
            command += ["--start-from", choice.run]
        if choice.trust_code:
            command.append("--trust-code")
        settings = [f"data.captions={folder / 'captions.json'}", f"data.splits={SEEDED}", f"data.held_out={HELD_OUT}"]
        settings += [f"model.kind={kind}", "evaluation.meteor=false"]
        if choice.prompt:
            settings.append(f"model.prompt={choice.prompt}")
        return [*command, "--set", *settings, *self.settings]

    def _learn(self, folder: Path) -> None:
        try:
            text = self._judge(folder, *self._train(folder))
        except (UserError, OSError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            text = "Learning was stopped, and nothing has changed." if self._is_stopped else f"Learning failed: {error}"
        self.drafter.is_paused = False
        self.progress = LearningStatus("ended", text)

    def _train(self, folder: Path) -> tuple[str, float, float]:
        """Returns the name of the held-out score, and its values before and after."""
        command = self._command(self.drafter.choice, folder)
        with self._lock:
            if self._is_stopped:
                raise UserError("it was stopped")
            self._process = process = subprocess.Popen(
                command,
                env=os.environ | {INTERVAL_VARIABLE: "1"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            )
        if hasattr(os, "setpriority"):
            os.setpriority(os.PRIO_PROCESS, process.pid, min(os.nice(0) + NICENESS, 19))
        last = ""
        for line in filter(str.strip, process.stdout or ()):
            last = line.strip()
            if found := PROGRESS.match(last):
                stage, done, total, left = found.groups()
                self.progress = LearningStatus(
                    "running", f"{STAGES.get(stage, 'Training')}.", int(done), int(total), left
                )
            elif last.startswith("Scoring"):
                self.progress = LearningStatus("running", f"{STAGES['caption']}.")
        if process.wait():
            raise UserError(last.removeprefix("error: "))
        run = Run.read(folder)
        before, after = run.test_report(UNTRAINED), run.test_report(run.default_phase)
        if not (before and after):
            raise UserError("the run has no held-out scores, so it cannot be judged")
        return TITLES[run.deciding_score], before["scores"][run.deciding_score], after["scores"][run.deciding_score]

    def _judge(self, folder: Path, title: str, before: float, after: float) -> str:
        count = sum(image.split == "test" for image in StoredSplit.load(folder / SPLIT).images)
        scores = f"{title} on {count} held-out photographs: {before:.1f} before, and {after:.1f} after."
        if count < FEWEST_IMAGES:
            scores += " So few photographs make that only a rough guide."
        if after <= before:
            return f"{scores} The new model is no better, so the old one stays. Review more captions, and try again."
        with self.collection.lock:
            self.collection.journal.add([Event(kind="adopted", name=folder.name)])
        self.drafter.choice = dataclasses.replace(self.drafter.choice, run=str(folder), phase=None, prompt=None)
        return f"{scores} The new model now redrafts what nobody has touched. It is in {folder}."
