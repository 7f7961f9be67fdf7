from argparse import ArgumentParser, ArgumentTypeError, Namespace

from hierattn.cli.options import add_data, add_strict, add_trust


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
    from hierattn.runs.resuming import config_for
    from hierattn.runtime import start_tensorflow

    settings = options.settings + ([f"data.records={options.out}"] if options.out else [])
    config = config_for(Request(options.experiment, options.data, options.root, settings, options.trust_code))
    start_tensorflow()
    from hierattn.data.prepare import plan, prepare_part

    if records := prepare_part(plan(config.data), options.strict, options.shard):
        if damage := records.find_damage():
            raise damage
        print(records.folder)
