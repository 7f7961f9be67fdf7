from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from hierattn.cli.options import add_data, add_strict, add_trust, check_root


def shard(text: str) -> tuple[int, int]:
    index, count = map(int, text.split("/"))
    if not 0 <= index < count:
        raise ArgumentTypeError(f"parts count from 0, so I must be below N: use 0/{count} to {count - 1}/{count}")
    return index, count


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", nargs="?", help="only needed for an experiment with encoders of its own")
    add_data(parser)
    parser.add_argument(
        "--out", metavar="DIR", help="where to write the records (default: the cache, where train looks)"
    )
    parser.add_argument(
        "--shard", type=shard, default=(0, 1), metavar="I/N", help="do only part I of N, counted from 0"
    )
    add_strict(parser)
    add_trust(parser)


def run(options: Namespace) -> None:
    from hierattn.config.loading import Request
    from hierattn.config.models import BRANCHES
    from hierattn.runs.configuring import resolve
    from hierattn.runs.family import family_of
    from hierattn.system import destinations
    from hierattn.system.console import say
    from hierattn.system.errors import UserError
    from hierattn.system.runtime import start_on_device

    check_root(options.root)
    if options.out:
        destinations.check_destination(Path(options.out).expanduser(), destinations.RECORDS)
    settings = options.settings + ([f"data.records={options.out}"] if options.out else [])
    config = resolve(Request(options.experiment, options.data, options.root, settings, options.trust_code)).config
    start_on_device()
    from hierattn.data.records.prepare import plan, prepare_part

    branches = config.branches if options.experiment else BRANCHES
    if records := prepare_part(plan(config.data, branches), options.strict, options.shard):
        if damage := records.find_damage():
            raise damage
        captions = [caption for captions in records.captions["train"].values() for caption in captions]
        try:
            say(family_of(config.model.kind).build_vocabulary(captions, config, None).report(captions))
        except UserError as error:  # The records are good, and another experiment may have other settings.
            say(f"Warning: {error}.")
        print(records.folder)
