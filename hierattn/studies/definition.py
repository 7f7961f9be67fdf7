"""A study's file: its variants, a grid of settings, seeds, metrics and claims."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from hierattn.config.trees import flatten
from hierattn.config.validation import SECTION, Between, Checked, Natural, Positive, build, check_value
from hierattn.config.yaml_files import locate, our_studies, parse_yaml
from hierattn.system import files
from hierattn.system.errors import UserError, suggest

MOST_SEEDS = 100


def _seeds(given: Any) -> int | list[int]:
    """A count, or the seeds themselves."""
    if not isinstance(given, list):
        return check_value(Annotated[int, Between(1, MOST_SEEDS)], given, "seeds")
    seeds = check_value(list[Natural], given, "seeds")
    if not 1 <= len(set(seeds)) == len(seeds) <= MOST_SEEDS:
        raise UserError(f"seeds must list from 1 to {MOST_SEEDS} different numbers, not {given!r:.60}")
    return seeds


def _variant(given: Any) -> Any:
    """An experiment's name alone is a variant."""
    return {"experiment": given} if isinstance(given, str) else given


def _grid(given: Any) -> Any:
    """Its keys may be dotted or nested."""
    return dict(flatten(given)) if isinstance(given, Mapping) else given or {}


Seeds = Annotated[int | list[int], BeforeValidator(_seeds)]


@dataclass(frozen=True)
class StudyVariant(Checked):
    experiment: str | None = None  # A row that is only quoted has none.
    set: Annotated[dict[str, Any], SECTION] = field(default_factory=dict)
    label: str | None = None
    published: list[float | None] = field(default_factory=list)  # In the order of the study's metrics.
    temperature: Positive | None = None  # Its captions are then sampled.
    seeds: Seeds | None = None
    vary: str = "seed"  # The setting that the seeds go into.


@dataclass(frozen=True)
class Claim(Checked):
    """The variant `higher` scores above `lower`."""

    text: str
    higher: str
    lower: str
    metric: str = "cider"


@dataclass(frozen=True)
class Study(Checked):
    variants: dict[str, Annotated[StudyVariant, BeforeValidator(_variant)]]
    title: str | None = None
    grid: Annotated[dict[str, list[Any]], BeforeValidator(_grid)] = field(default_factory=dict)
    seeds: Seeds = 1
    metrics: list[str] = field(default_factory=list)
    protocols: list[Literal["standard", "original"]] = field(default_factory=lambda: ["standard"])
    split: Literal["val", "test"] = "test"
    claims: list[Claim] = field(default_factory=list)
    slurm: Annotated[dict[str, Any], SECTION] = field(default_factory=dict)

    def seeds_for(self, asked: int | list[int] | None) -> int | list[int]:
        """A count takes the first of the study's listed seeds, if it has that many, so that its runs are shared."""
        if isinstance(asked, int) and isinstance(self.seeds, list) and asked <= len(self.seeds):
            return self.seeds[:asked]
        return asked or self.seeds


def read_study(name: str) -> tuple[Path, Study]:
    """`name` is a file, or the name of one of ours."""
    path = locate(name, Path(), our_studies(), "study")
    content = parse_yaml(files.read_text(path), str(path))
    if not isinstance(content, dict) or "variants" not in content:
        raise UserError(f"{path} is not a study, since it has no variants; see docs/research/studies.md")
    try:
        return path, checked_study(content)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def checked_study(content: Mapping[str, Any]) -> Study:
    study = build(Study, content)
    runnable = [name for name, variant in study.variants.items() if variant.experiment]
    for name, variant in study.variants.items():
        if not (variant.experiment or variant.published):
            raise UserError(f"variants.{name} needs an experiment")
        if len(variant.published) > len(study.metrics):
            raise UserError(f"variants.{name}.published has more figures than the study has metrics")
    if not runnable:
        raise UserError("no variant has an experiment")
    for key, values in study.grid.items():
        if not values:
            raise UserError(f"grid.{key} has no values")
        if any(key == variant.vary for variant in study.variants.values()):
            raise UserError(f"the grid would choose the luckiest {key}; list its values under seeds")
    for claim in study.claims:
        for side in (claim.higher, claim.lower):
            if side not in runnable:
                raise UserError(
                    f"the claim {claim.text!r:.60} names {side}, which is no variant; {suggest(side, runnable)}"
                )
    return study
