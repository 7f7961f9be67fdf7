"""Which runs the studies need, where each goes, and which of them share phases."""

import dataclasses
import itertools
import math
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hierattn.config.loading import Request, as_settings, combine
from hierattn.config.schema import Config
from hierattn.config.summary import warnings_about
from hierattn.config.trees import flatten, matches, values_of
from hierattn.runs.configuring import Resolved, resolve
from hierattn.runs.resuming import settings_for
from hierattn.runs.reuse import phase_digest
from hierattn.runs.run import Run, is_run
from hierattn.studies.definition import Study, StudyVariant
from hierattn.system import files
from hierattn.system.errors import UserError, suggest

MOST_RUNS = 2000
#: These may differ between two computers that make the same run.
INCIDENTAL = ("runtime.xla", "runtime.distribute", "runtime.cpu_devices", "runtime.rollout_rows", "runtime.checkpoint",
              "evaluation.test", "evaluation.meteor", "evaluation.default_phase", "evaluation.batch_size", "data.root",
              "data.records", "*code.folder", "keep_stored", "decoding.tidy")  # fmt: skip


@dataclass
class PlannedRun:
    name: str
    key: str  # The digest of the settings that make it this run.
    folder: Path
    config: Config
    scores_file: Path
    #: What is scored: each split, with the temperature at which its captions are sampled, if they are.
    scored: set[tuple[str, float | None]] = field(default_factory=set)
    #: The slower scores that are wanted: "original" for that protocol, and "siglip".
    extras: set[str] = field(default_factory=set)
    command: list[str] = field(default_factory=lambda: sys.argv)

    @property
    def phase_digests(self) -> dict[str, str]:
        return {name: phase_digest(self.config, name) for name in self.config.phases}

    def open(self) -> Run:
        """Opens the run with the command's paths to the data, since the data may have moved."""
        return dataclasses.replace(Run.read(self.folder), config=self.config)


@dataclass(frozen=True)
class Point:
    """One variant at one point of the grid."""

    settings: dict[str, Any]
    runs: dict[int, PlannedRun]  # By their seeds.


class StudyPlan:
    """The runs of one or more studies, which share a folder. `request` has the command's data and settings."""

    def __init__(self, out: Path, request: Request, siglip: bool = False) -> None:
        self.out, self.request, self.siglip = out, request, siglip
        self.studies: dict[str, Study] = {}
        #: For each study and variant, its points.
        self.points: dict[str, dict[str, list[Point]]] = {}
        self.warnings: list[str] = []
        self._runs: dict[str, tuple[int, PlannedRun]] = {}  # By their keys, with the number of their seed.

    @property
    def runs(self) -> list[PlannedRun]:
        """Every row's first seed comes before any second one, so that whole tables appear early."""
        return [run for _, run in sorted(self._runs.values(), key=lambda item: item[0])]

    @property
    def first_runs(self) -> dict[str, PlannedRun]:
        """Each variant's run with its first seed, at the first point of any grid."""
        return {
            variant: next(iter(points[0].runs.values()))
            for variants in self.points.values()
            for variant, points in variants.items()
        }

    def add(self, studies: Mapping[str, Study], beside: Path) -> None:
        """An experiment is looked for `beside` the study, and then as `train` looks for it."""
        phases: dict[tuple[str, str], set[str]] = {}
        for title, study in studies.items():
            for name, variant in study.variants.items():
                if variant.experiment:
                    plain = dataclasses.replace(self._request(variant, beside), settings=as_settings(variant.set))
                    phases[title, name] = set(combine(plain.layers()).get("phases", ()))
        for title, study in studies.items():
            self.studies[title], self.points[title] = study, {}
            for name in (name for name, variant in study.variants.items() if variant.experiment):
                lacking = set().union(*phases.values()) - phases[title, name]
                try:
                    self.points[title][name] = self._plan_variant(study, name, beside, lacking)
                except UserError as error:
                    raise UserError(f"the variant {name}: {error}") from None
            _refuse_twins(study, self.points[title])

    def _request(self, variant: StudyVariant, beside: Path) -> Request:
        paths = (beside / f"{variant.experiment}{ending}" for ending in ("", ".yaml"))
        experiment = next((str(path) for path in paths if path.is_file()), variant.experiment)
        return dataclasses.replace(self.request, experiment=experiment)

    def _plan_variant(self, study: Study, name: str, beside: Path, lacking: set[str]) -> list[Point]:
        """A setting of a phase applies only to the variants that have that phase."""
        variant, points = study.variants[name], {}
        seeds = study.seeds_for(variant.seeds)
        foreign = tuple(f"phases.{x}{end}" for x in lacking for end in ".=")
        count = math.prod(map(len, study.grid.values())) * (seeds if isinstance(seeds, int) else len(seeds))
        if len(self._runs) + count > MOST_RUNS:
            raise UserError(f"the study is over the limit of {MOST_RUNS:,} runs")
        shared, own = [x for x in self.request.settings if not x.startswith(foreign)], dict(flatten(variant.set))
        varied = [key for key in study.grid if key not in own and not f"{key}=".startswith(foreign)]
        for values in itertools.product(*study.grid.values()):
            point = {key: x for key, x in zip(study.grid, values, strict=True) if key in varied}
            # With a grid, no run prints or stores test scores of its own before validation has chosen.
            settings = [
                *shared,
                *as_settings(point),
                *as_settings(variant.set),
                *(["evaluation.test=false"] if point else []),
            ]
            request = dataclasses.replace(self._request(variant, beside), settings=settings)
            resolved = resolve(request)
            if (key := _key(resolved, resolved.config)) in points:  # The grid changes nothing for this variant.
                continue
            about = tuple(f"Warning: {setting} " for setting in (*own, *point))
            self.warnings += [f"{x} (the variant {name})" for x in warnings_about(*resolved) if x.startswith(about)]
            given = values_of(resolved.config)
            if not isinstance(first := given.get(variant.vary), int):
                choices = [key for key in given if key.endswith("seed")]
                raise UserError(f"vary cannot be {variant.vary!r:.60}; {suggest(variant.vary, choices)}")
            stem = "-".join([name, *(f"{key.rpartition('.')[2]}={value}" for key, value in point.items())])
            points[key] = Point(point, {})
            for number, seed in enumerate(range(first, first + seeds) if isinstance(seeds, int) else seeds):
                seeded = dataclasses.replace(request, settings=[*settings, f"{variant.vary}={seed}"])
                run = self._plan_run(stem if seed == first else f"{stem}-seed{seed}", seeded, number)
                run.scored.add((study.split, variant.temperature))
                run.extras |= {*study.protocols, *(["siglip"] if self.siglip else [])} - {"standard"}
                points[key].runs[seed] = run
        return list(points.values())

    def _plan_run(self, name: str, request: Request, number: int) -> PlannedRun:
        asked = resolve(request)
        if (key := _key(asked, asked.config)) not in self._runs:
            name = re.sub(r"[^\w=.+-]+", "_", name).lstrip(".")[-100:]
            plain, keyed = self.out / "runs" / name, self.out / "runs" / f"{name}-{key[:8]}"
            # Once a variant's settings or code have changed, it gets a new run, and its earlier one stays.
            stored = Run.read(plain).config if is_run(plain) else None
            holds_another = stored and not stored.keep_stored and _key(asked, stored) != key
            is_taken = any(str(run.folder).lower() == str(plain).lower() for _, run in self._runs.values())
            folder = keyed if holds_another or is_taken or is_run(keyed) else plain
            config = settings_for(request, folder).config if is_run(folder) else asked.config
            scores = self.out / "scores"
            scores_file = next(scores.glob(f"*-{key}.json"), scores / f"{name}-{key}.json")
            self._runs[key] = number, PlannedRun(name, key, folder, config, scores_file)
        return self._runs[key][1]


def _key(asked: Resolved, config: Config) -> str:
    """A precision that was asked for as `auto` is the computer's choice, so it does not count."""
    automatic = [key for key, x in flatten(combine(asked.layers)) if key.endswith(".precision") and x == "auto"]
    ignored = [*INCIDENTAL, *automatic, *([] if config.uses_discriminator else ["discriminator."])]
    ignored += [f"evaluation.metrics.{x}." for x in config.evaluation.metrics if x != config.evaluation.choose_by]
    values = {key: value for key, value in values_of(config).items() if not matches(key, ignored)}
    return files.digest([values, list(config.phases)])


def _refuse_twins(study: Study, variants: Mapping[str, Sequence[Point]]) -> None:
    owners: dict[tuple[str, float | None], str] = {}
    for name, points in variants.items():
        for run in (run for point in points for run in point.runs.values()):
            if (other := owners.setdefault((run.key, study.variants[name].temperature), name)) != name:
                raise UserError(
                    f"the variants {other} and {name} are the same experiment; make them differ, or drop one"
                )


def prerequisites(runs: Sequence[PlannedRun]) -> dict[str, set[str]]:
    """For each run's key, the keys of the earlier runs that train a phase which it will take over."""
    owners: dict[str, str] = {}
    return {
        run.key: {owners.setdefault(digest, run.key) for digest in run.phase_digests.values()} - {run.key}
        for run in runs
    }
