"""`hierattn.train`, `evaluate`, `score` and `study`: the commands as Python functions, whose keywords are the flags."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from tabulate import tabulate

from hierattn.cli import evaluate as evaluate_command
from hierattn.cli import score as score_command
from hierattn.cli import study as study_command
from hierattn.cli import train as train_command
from hierattn.config.loading import as_settings
from hierattn.studies.definition import checked_study, read_study
from hierattn.studies.outputs import StudyResults
from hierattn.studies.report import title_of
from hierattn.studies.running import carry_out, costs
from hierattn.system.errors import UserError, suggest

Location = str | os.PathLike[str]
#: Settings by their dotted keys, or as the `key=value` texts of `--set`.
Settings = Mapping[str, Any] | Sequence[str]


def _table(rows: Mapping[str, Mapping[str, float | None]], kind: str) -> str:
    keys = list(dict.fromkeys(key for row in rows.values() for key, value in row.items() if value is not None))
    lines = [[title_of(key), *(row.get(key) for row in rows.values())] for key in keys]
    return str(tabulate(lines, ["", *rows], kind, floatfmt=".2f"))


class ScoreTable(dict[str, float | None]):
    """Each score by its name. A notebook shows it as a table."""

    def _repr_html_(self) -> str:
        return _table({"score": self}, "html")


@dataclass(frozen=True)
class TrainedRun:
    """A finished run. It can stand wherever a run's path can."""

    folder: Path
    #: For each phase, its test scores, or its best on validation if `evaluation.test` is false.
    scores: dict[str, ScoreTable]

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        return str(self.folder)

    def _repr_html_(self) -> str:
        return _table(self.scores, "html")


def _options(command: ModuleType, settings: Settings, given: Mapping[str, Any]) -> Namespace:
    """The command's defaults, with the keywords that were given."""
    command.arguments(parser := ArgumentParser())
    actions = {action.dest: action for action in parser._actions if action.dest not in ("help", "json", "settings")}
    options = Namespace(**{name: action.default for name, action in actions.items()})
    for name, value in given.items():
        if name not in actions:
            raise UserError(f"there is no keyword {name}; {suggest(name, actions)}")
        action = actions[name]
        if action.choices and value is not None and value not in action.choices:
            raise UserError(f"{name} cannot be {value!r:.60}; {suggest(str(value), action.choices)}")

        def convert(item: Any, is_path: bool = action.type is Path) -> Any:
            is_location = isinstance(item, str | os.PathLike)
            return (Path(item) if is_path else os.fspath(item)) if is_location else item

        if isinstance(action.default, list):
            setattr(options, name, [convert(x) for x in (value if isinstance(value, list | tuple) else [value])])
        else:
            setattr(options, name, convert(value))
    listed = [settings] if isinstance(settings, str) else list(settings)
    options.settings = as_settings(settings) if isinstance(settings, Mapping) else listed
    return options


def train(experiment: Location | None = None, *, set: Settings = (), **flags: Any) -> TrainedRun | None:
    """Trains, or carries on with, a run. It takes `data`, `root`, `out`, `reuse`, `start_from` and the other flags.

    It returns None for a `dry_run`, and on any worker but the first.
    """
    if not (run := train_command.train(_options(train_command, set, {"experiment": experiment, **flags}))):
        return None
    scores = run.metrics() or {name: run.result(name)["best"] for name in run.validated_phases}
    return TrainedRun(run.folder, {name: ScoreTable(own) for name, own in scores.items()})


def evaluate(run: Location, *, set: Settings = (), **flags: Any) -> ScoreTable:
    """Scores a run. It takes `split`, `phase`, `beam`, `data`, `root`, `trust_code` and the other flags."""
    found = evaluate_command.evaluate(_options(evaluate_command, set, {"run": run, **flags}))
    return ScoreTable({**found.scores, **found.errors, **found.statistics})


def score(
    references: Location | Mapping[Any, Any], candidates: Location | Mapping[Any, Any], **flags: Any
) -> ScoreTable:
    """Each of the two is a file, or a dictionary from an image's id to its caption or captions."""
    options = _options(score_command, (), {"references": references, "candidates": candidates, **flags})
    return ScoreTable(score_command.score_captions(options)[1])


def study(study: Location | Mapping[str, Any], *, set: Settings = (), **flags: Any) -> StudyResults | None:
    """Runs a study, from its file or from a dictionary of the same form. It returns None for a `dry_run`."""
    options = _options(study_command, set, flags)
    path, found = (Path("study"), checked_study(study)) if isinstance(study, Mapping) else read_study(os.fspath(study))
    plan = study_command.plan_of({path.stem: found}, path.parent, path.stem, options)
    if options.dry_run:
        print(costs(plan, options.only))
        return None
    return carry_out(plan, options.only, options.jobs, options.slurm)
