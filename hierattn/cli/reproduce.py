from argparse import ArgumentParser, Namespace

from hierattn.cli.study import add_study_options, plan_of, run_plan
from hierattn.system.errors import UserError

#: The names that stand for several of the studies in experiments/studies/.
GROUPS = {
    "yan": ["yan4", "yan5", "yan6", "yan7", "yan8"],
    "dognin": ["dognin1", "dognin2"],
    "yan_controls": ["yan_controls", "yan_rewards"],
}


def arguments(parser: ArgumentParser) -> None:
    names = "yan4 to yan8, dognin1, dognin2, yan_controls or yan_rewards; or yan or dognin (default: yan dognin)"
    parser.add_argument("tables", metavar="TABLE", nargs="*", help=names)
    add_study_options(parser, "runs/tables-DATA")


def run(options: Namespace) -> None:
    from hierattn.config.yaml_files import our_studies
    from hierattn.runs.directory import RunDirectory
    from hierattn.studies.definition import read_study
    from hierattn.system import destinations
    from hierattn.system.runtime import start_tensorflow

    ours = our_studies()
    names = [name for given in options.tables or ["yan", "dognin"] for name in GROUPS.get(given, [given])]
    if unknown := [name for name in names if name not in ours]:
        raise UserError(
            f"there is no table {unknown[0]}; the choices are {', '.join(ours)}, yan and dognin. For a table of your "
            "own, use hierattn study"
        )
    studies = {name: read_study(str(ours[name]))[1] for name in names}
    plan = plan_of(studies, ours["yan4"].parent, "tables", options)
    for figure in (*plan.out.glob("yan_fig*.png"), *plan.out.glob("dognin_fig?.png")):
        destinations.check_destination(figure, destinations.PICTURE)
    if results := run_plan(plan, options):
        start_tensorflow()
        from hierattn.studies.figures import write_figures

        finished = {
            variant: planned.open()
            for variant, planned in plan.first_runs.items()
            if RunDirectory(planned.folder).metrics() is not None
        }
        write_figures(finished, results.summaries, plan.out)
