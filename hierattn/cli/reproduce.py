from argparse import ArgumentParser, Namespace
from pathlib import Path

from hierattn.cli.options import add_data, add_siglip, check_root
from hierattn.studies.tables import GROUPS, PAPERS, TABLES
from hierattn.system.errors import UserError


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "tables", metavar="TABLE", nargs="*", help=f"{', '.join(TABLES)}; or yan or dognin (default: yan dognin)"
    )
    add_data(parser)
    add_siglip(parser)
    parser.add_argument(
        "--out", metavar="DIR", type=Path, help="for the runs, tables and figures (default: runs/tables-DATA)"
    )
    parser.add_argument("--seeds", metavar="N", type=int, default=3, help="for the headline rows (default: 3)")
    parser.add_argument("--dry-run", action="store_true", help="list the runs and estimate their time, and do nothing")


def duration(seconds: float) -> str:
    return f"{seconds / 3600:.1f} h" if seconds > 5400 else f"{seconds / 60:.1f} min"


def check_outputs(out: Path, tables: list[str]) -> None:
    from hierattn.system import destinations

    destinations.check_destination(out, destinations.ANY_FOLDER)
    destinations.check_destination(out / "tables.md", destinations.TABLES_PAGE)
    for name in tables:
        destinations.check_destination(out / f"{name}.json", destinations.TABLE)
    for figure in (*out.glob("yan_fig*.png"), *out.glob("dognin_fig?.png")):
        destinations.check_destination(figure, destinations.PICTURE)


def run(options: Namespace) -> None:
    from hierattn.config.yaml_files import EXPERIMENTS, our_experiments
    from hierattn.studies.plan import estimate_seconds, plan_runs
    from hierattn.system.console import say, table
    from hierattn.system.runtime import start_on_device

    check_root(options.root)
    if unknown := [name for name in options.tables if name not in (*TABLES, *PAPERS)]:
        raise UserError(f"there is no table {unknown[0]}; the choices are {', '.join(TABLES)}, yan and dognin")
    if not 1 <= options.seeds <= 100:
        raise UserError(f"--seeds must be from 1 to 100, not {options.seeds}")
    wanted = {name for given in options.tables or PAPERS for name in GROUPS.get(given, [given])}
    tables = {name: found for name, found in TABLES.items() if name in wanted}
    out = options.out or Path("runs") / f"tables-{Path(options.data or 'scenes').stem}"
    check_outputs(out, list(tables))
    runs = plan_runs(list(tables.values()), options.data, options.root, options.settings, options.seeds, out)
    if options.dry_run:
        seconds = estimate_seconds(runs)
        rows = [
            [
                our_experiments()[planned.experiment].relative_to(EXPERIMENTS.parent).as_posix(),
                str(planned.seed),
                "finished" if planned.is_finished else duration(left),
            ]
            for planned, left in zip(runs, seconds, strict=True)
        ]
        print(table([["experiment", "seed", "time"], *rows]))
        print(
            f"About {duration(sum(seconds))} of training here, by a rough estimate; extraction and scoring are extra."
        )
        return
    start_on_device()
    import keras

    from hierattn.runs.run import is_run
    from hierattn.studies.figures import write_figures
    from hierattn.studies.report import write_report
    from hierattn.training.experiment import train

    for number, planned in enumerate(runs, 1):
        say(f"\n[{number}/{len(runs)}] {planned.folder.name}")
        was_finished = planned.is_finished
        others = [path for path in sorted(out.glob("runs/*")) if is_run(path) and path != planned.folder]
        train(planned.config, planned.folder, others)  # On a finished run, this only checks its settings and data.
        if not was_finished or number == len(runs):
            write_report(tables, runs[:number], out, options.siglip)
        keras.backend.clear_session()
    write_figures({planned.experiment: planned.open() for planned in runs if not planned.seed}, out)
    print((out / "tables.md").read_text(encoding="utf-8"), f"Tables and figures: {out}", sep="\n")
