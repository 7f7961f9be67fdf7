import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from types import ModuleType

from hierattn.cli import caption, train
from hierattn.cli.options import add_settings, add_trust, check_root

#: In the student's run folder.
TEACHERS_CAPTIONS = "teacher.csv"


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("teacher", metavar="TEACHER", help="a pretrained model such as smolvlm, or a run")
    parser.add_argument("photos", metavar="PHOTOS", help="a folder of photographs, which need no captions")
    parser.add_argument("--out", metavar="RUN", type=Path, required=True, help="the student's run directory")
    parser.add_argument("--num", type=int, default=3, metavar="N", help="captions of each photograph (default: 3)")
    parser.add_argument("--experiment", default="student", help="how the student is trained (default: student)")
    add_settings(parser, "override the student's settings")
    add_trust(parser)


def _options_of(command: ModuleType, *words: object) -> Namespace:
    parser = ArgumentParser()
    command.arguments(parser)
    return parser.parse_args([str(word) for word in words])


def run(options: Namespace) -> None:
    """Both steps keep their finished work, so the same command carries on after a stop."""
    from hierattn.config.loading import Request
    from hierattn.data.datasets.split_names import SEEDED
    from hierattn.runs.directory import RunDirectory
    from hierattn.runs.resuming import settings_for
    from hierattn.runs.run import is_run
    from hierattn.system.console import say

    check_root(options.photos)
    out, photos = options.out.expanduser().absolute(), Path(options.photos).expanduser().absolute()
    table, trust = out / TEACHERS_CAPTIONS, ["--trust-code"] if options.trust_code else []
    settings = [f"data.captions={table}", "data.drafts=true", f"data.splits={SEEDED}", *options.settings]
    # A mistyped setting must be found before the teacher's hours of work.
    settings_for(Request(options.experiment, "custom", str(photos), settings, options.trust_code), out)
    if not is_run(out):
        RunDirectory(out).refuse_foreign()
        say(f"The teacher captions the photographs, into {table}. You may correct its captions there.")
        drafting = _options_of(caption, options.teacher, photos, "--csv", table, "--num", options.num, *trust)
        caption.run(drafting, prints_captions=False)
    data = ["--data", "custom", "--root", photos]
    train.run(_options_of(train, options.experiment, *data, "--out", out, *trust, "--set", *settings))
    print(
        f"Those scores are against the teacher's captions. To caption: hierattn caption {shlex.quote(str(out))} PHOTOS"
    )
