import dataclasses
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from hierattn.cli.options import add_data, add_siglip, add_trust, check_root
from hierattn.system.errors import UserError

if TYPE_CHECKING:
    from hierattn.studies.definition import Study
    from hierattn.studies.outputs import StudyResults
    from hierattn.studies.plan import StudyPlan


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("study", metavar="FILE", help="a study's YAML file (see docs/research/studies.md)")
    add_study_options(parser, "runs/STUDY-DATA")


def add_study_options(parser: ArgumentParser, default_out: str) -> None:
    add_data(parser)
    add_siglip(parser)
    add_trust(parser)
    parser.add_argument("--out", metavar="DIR", type=Path, help=f"for the runs and tables (default: {default_out})")
    parser.add_argument("--seeds", metavar="N", type=int, help="in place of the study's own number")
    parser.add_argument("--only", metavar="NAME", nargs="+", default=[], help="train just these runs; * is a wildcard")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", metavar="N", type=int, default=1, help="train N runs side by side")
    where.add_argument("--slurm", action="store_true", help="submit each run as a Slurm job")
    parser.add_argument("--dry-run", action="store_true", help="list the runs with their time, memory and disk")


def plan_of(studies: Mapping[str, "Study"], beside: Path, name: str, options: Namespace) -> "StudyPlan":
    from hierattn.config.loading import Request
    from hierattn.studies.definition import MOST_SEEDS
    from hierattn.studies.plan import StudyPlan

    check_root(options.root)
    if options.jobs < 1:
        raise UserError(f"--jobs must be at least 1, not {options.jobs}")
    if options.seeds is not None:
        if not 1 <= options.seeds <= MOST_SEEDS:
            raise UserError(f"--seeds must be from 1 to {MOST_SEEDS}, not {options.seeds}")
        studies = {
            title: dataclasses.replace(study, seeds=study.seeds_for(options.seeds)) for title, study in studies.items()
        }
    out = Path(options.out or Path("runs") / f"{name}-{Path(options.data or 'scenes').stem}").expanduser()
    plan = StudyPlan(
        out, Request(None, options.data, options.root, options.settings, options.trust_code), options.siglip
    )
    plan.add(studies, beside)
    return plan


def run_plan(plan: "StudyPlan", options: Namespace) -> "StudyResults | None":
    """A dry run has no results."""
    from hierattn.studies.running import carry_out, costs

    if options.dry_run:
        print(costs(plan, options.only))
        return None
    results = carry_out(plan, options.only, options.jobs, options.slurm)
    print(results, f"Tables and figures: {plan.out}", sep="\n")
    return results


def run(options: Namespace) -> None:
    from hierattn.studies.definition import read_study

    path, study = read_study(options.study)
    run_plan(plan_of({path.stem: study}, path.parent, path.stem, options), options)
