"""Fine-tunes the drafting model on a person's captions, in another process, and reports on it for them to decide."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hierattn.app.review.collection import Item
from hierattn.app.review.model_process import NICENESS, ModelChoice
from hierattn.app.review.rounds import REPORT, Rounds
from hierattn.app.review.time_left import estimate, read_events
from hierattn.config.loading import as_settings
from hierattn.config.trees import values_of
from hierattn.data.datasets.split_names import SEEDED
from hierattn.runs.family import family_of
from hierattn.runs.run import UNTRAINED, Run, is_run
from hierattn.system import files
from hierattn.system.console import EVENTS_VARIABLE
from hierattn.system.errors import UserError

#: With fewer, too few are held out to tell a better model from a worse one.
FEWEST_CAPTIONS = 20
HELD_OUT, EXAMPLES = 0.15, 6
#: The training process imports this very package, wherever it was started from.
PACKAGES = Path(__file__).parents[3]
#: A run from scratch goes on with these settings of its own, which its weights do not fix.
KEPT = ("rerank", "decoding.beam", "decoding.length_penalty", "model.objects", "model.dropout",
        "model.attention_penalty", "phases.mle.label_smoothing", "phases.mle.feature_dropout")  # fmt: skip


@dataclass(frozen=True)
class LearningStatus:
    state: str = "idle"  # Or "running" or "ended".
    text: str = ""
    share: float | None = None  # Of the whole round.
    seconds_left: float | None = None


class Learner:
    def __init__(self, rounds: Rounds, settings: Sequence[str] = ()) -> None:
        """`settings` are the user's own for the training command."""
        self.rounds, self.collection, self.drafter, self.settings = rounds, rounds.collection, rounds.drafter, settings
        self._status, self._began, self._share = LearningStatus(), 0.0, 0.0
        self._process: subprocess.Popen[bytes] | None = None
        self._is_stopped, self._lock = False, threading.Lock()

    def status(self) -> LearningStatus:
        if not (name := self.rounds.running):
            return self._status
        now = time.time()
        stage, left = estimate(read_events(self.collection.workspace / name / "progress.jsonl"), self._began, now)
        if left is not None:  # The bar never goes back.
            self._share = max(self._share, (now - self._began) / (now - self._began + left))
        return LearningStatus("running", f"{stage}.", None if left is None else self._share, left)

    def start(self) -> None:
        with self._lock:
            if self.rounds.running:
                return
            items = [item for item in self.collection.everything() if item.is_persons]
            if len(items) < FEWEST_CAPTIONS:
                raise UserError(f"learning needs {FEWEST_CAPTIONS} reviewed captions, and there are {len(items)}")
            folder = self.rounds.new_folder()
            # The person goes on working, so training reads a copy of the captions as they are now.
            captions = [{"image": x.name, "caption": text} for x in items for text in (x.text, *x.others)]
            files.write_json(folder / "captions.json", captions)
            self._is_stopped, self.drafter.is_paused, self._began, self._share = False, True, time.time(), 0.0
            self.rounds.running = folder.name
            threading.Thread(target=self._learn, args=(folder, {x.name for x in items}), daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            if self._process:
                self._process.kill()

    def command(self, choice: ModelChoice, folder: Path) -> list[str]:
        source = Run.read(Path(choice.run)).config if is_run(Path(choice.run)) else None
        kind = source.model.kind if source else choice.run
        settings: dict[str, Any] = {"data.captions": folder / "captions.json", "data.splits": SEEDED}
        settings |= {"data.held_out": HELD_OUT, "model.kind": kind, "evaluation.meteor": False}
        takes_prompts = family_of(kind).takes_prompts
        if source and not takes_prompts:
            settings |= {key: value for key, value in values_of(source).items() if key in KEPT}
        if choice.prompt:
            settings["model.prompt"] = choice.prompt
        entry = f"import sys; sys.path[0] = {str(PACKAGES)!r}; from hierattn.cli.main import main; sys.exit(main())"
        command = [sys.executable, "-c", entry, "train", "finetune" if takes_prompts else "hier_mle"]
        command += ["--data", "custom", "--root", str(self.collection.folder), "--out", str(folder)]
        if source:
            command += ["--start-from", choice.run]
        if choice.trust_code:
            command.append("--trust-code")
        return [*command, "--set", *as_settings(settings), *self.settings]

    def _learn(self, folder: Path, learnt_from: set[str]) -> None:
        old = self.drafter.choice
        try:
            self._train(old, folder)
            report = self._report(old, folder, learnt_from)
            self._raise_if_stopped()
            files.write_json(folder / REPORT, {"format_version": 1, "old": old.name, **report})
            text = ""
        except (UserError, OSError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            text = "Learning was stopped, and nothing has changed." if self._is_stopped else f"Learning failed: {error}"
        self._status, self.drafter.is_paused, self.rounds.running = LearningStatus("ended", text), False, None

    def _raise_if_stopped(self) -> None:
        if self._is_stopped:
            raise UserError("it was stopped")

    def _train(self, choice: ModelChoice, folder: Path) -> None:
        command, environment = self.command(choice, folder), {EVENTS_VARIABLE: str(folder / "progress.jsonl")}
        with tempfile.TemporaryFile() as log:
            with self._lock:
                self._raise_if_stopped()
                self._process = process = subprocess.Popen(
                    command, env=os.environ | environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
            if hasattr(os, "setpriority"):
                os.setpriority(os.PRIO_PROCESS, process.pid, min(os.nice(0) + NICENESS, 19))
            if process.wait():
                log.seek(0)
                last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise UserError(
                    last.removeprefix("error: ")
                    if process.returncode == 1
                    else "it was killed, perhaps for lack of memory"
                )

    def _report(self, old: ModelChoice, folder: Path, learnt_from: set[str]) -> dict[str, Any]:
        """The held-out loss, and both models' drafts of photographs that the new one has not learnt from."""
        run, items = Run.read(folder), self.collection.snapshot()
        before, after = (
            run.test_captions(phase) if run.test_losses() else [] for phase in (UNTRAINED, run.default_phase)
        )
        drafts = [x for x in items if x.name not in learnt_from and not x.is_touched and _drafted_by(x) == old.name]
        drafts = drafts[:: max(1, len(drafts) // EXAMPLES)][:EXAMPLES]
        if drafts:
            new = self.drafter.try_out(ModelChoice(str(folder), trust_code=old.trust_code), drafts)
            examples = [
                {"name": x.name, "old": x.text, "new": text} for x, text in zip(drafts, new, strict=True) if text
            ]
        else:  # The held-out photographs were captioned before the model had learnt from them.
            pairs = list(zip(before, after, strict=True))[:EXAMPLES]
            examples = [{"name": str(x["image_id"]), "old": x["caption"], "new": y["caption"]} for x, y in pairs]
        return {
            "photographs": len(learnt_from),
            "held_out": len(after),
            "losses": run.test_losses(),
            "examples": examples,
        }


def _drafted_by(item: Item) -> str | None:
    return item.draft_mark.model if item.draft_mark else None
