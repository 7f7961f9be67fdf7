import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from hierattn.cli.options import add_data, add_decoder, add_run, decoder_of

if TYPE_CHECKING:
    from hierattn.data.records import Records
    from hierattn.runs.run import Run


def arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--split", choices=["train", "val", "test"], default="test", help="default: test")
    parser.add_argument("--protocol", choices=["standard", "original"], help="see docs/scoring.md (default: the run's)")
    parser.add_argument(
        "--out", "--results", metavar="FILE", type=Path, help="the COCO results file (default: in RUN/results/)"
    )
    parser.add_argument("--no-meteor", action="store_true", help="skip METEOR, the slowest score")
    parser.add_argument("--json", action="store_true", help="print only one JSON object")
    add_data(parser, "the run's own")
    add_decoder(parser)


def records_for(run: "Run", options: Namespace) -> "Records":
    """The run's own records, or another data set's through the run's encoders."""
    import dataclasses

    from hierattn.config.convert import build
    from hierattn.config.loading import apply_settings
    from hierattn.config.schema import Config
    from hierattn.config.yaml_files import Reader, merge
    from hierattn.data.prepare import plan, prepare
    from hierattn.errors import UserError
    from hierattn.runs.restoring import own_records
    from hierattn.runs.starting import check_encoders

    if run.records is None and not options.data:
        raise UserError(f"{options.run} has no data of its own; give --data NAME --root DIR")
    if other := [setting for setting in options.settings if not setting.startswith("data.")]:
        raise UserError(f"evaluate's --set changes only data.* settings, not {other[0]}")
    own = dataclasses.asdict(run.config.data)
    if options.data or options.root or options.settings:
        tree = {"data": own}
        if options.data:
            tree = merge(
                {
                    "data": {
                        k: v for k, v in Reader().data_set(options.data)["data"].items() if not k.endswith("_encoder")
                    }
                },
                {"data": {k: own[k] for k in own if k.endswith("_encoder")}},
            )
        records = prepare(plan(build(Config, apply_settings(tree, options.settings, options.root)).data))
    else:
        records = own_records(run)
    check_encoders(run, records)
    return records


def run(options: Namespace) -> None:
    from hierattn import files
    from hierattn.console import say, table
    from hierattn.metrics.meteor import NO_JAVA, has_java
    from hierattn.metrics.scores import ONE_IMAGE, score_table
    from hierattn.runs.pretrained import open_run
    from hierattn.runtime import start_tensorflow

    stored = open_run(options.run, options.trust_code, options.prompt)
    if not (options.no_meteor or has_java()):
        say(NO_JAVA)
    start_tensorflow()
    from hierattn.runs.restoring import load_captioner
    from hierattn.serving.decoder import Decoder, choose_decoder
    from hierattn.training.evaluation import caption_split, training_captions

    settings, sample = choose_decoder(stored.decoding, **decoder_of(options))
    decoder = Decoder(stored, load_captioner(stored, options.phase), settings, sample)
    records = records_for(stored, options)
    captioned = caption_split(stored, decoder, records, options.split, options.seed)
    method = "sample" if sample else f"beam{settings.beam}" if settings.beam > 1 else "greedy"
    name = "-".join(filter(None, [options.data and Path(options.data).stem, options.phase, options.split, method]))
    path = options.out or stored.captions_file(name)
    files.write_json(path, captioned.results())
    say(f"Captions: {path}")
    if len(captioned.tokens) == 1:
        say(ONE_IMAGE)
    scores = captioned.scores(options.protocol or stored.config.evaluation.protocol, not options.no_meteor)
    statistics = captioned.statistics(training_captions(stored, records))
    if options.json:
        print(json.dumps(scores | statistics))
    else:
        rows = [[key + ("" if key == "mean_length" else " (%)"), f"{value:.1f}"] for key, value in statistics.items()]
        print(score_table({method: scores}, options.split), table(rows), sep="\n\n")
