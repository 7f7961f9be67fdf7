from argparse import ArgumentParser, ArgumentTypeError, Namespace

from hierattn.cli.options import add_data, add_strict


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


def run(options: Namespace) -> None:
    from hierattn.config.loading import load_config
    from hierattn.runtime import start_tensorflow

    settings = options.settings + ([f"data.records={options.out}"] if options.out else [])
    config = load_config(options.experiment, options.data, options.root, settings)
    start_tensorflow()
    from hierattn.data.prepare import plan, prepare_part

    if records := prepare_part(plan(config.data), options.strict, options.shard):
        if damage := records.find_damage():
            raise damage
        print(records.folder)
