import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from hierattn.cli.options import add_data, add_decoder, add_run, check_root, decoder_of


def arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--split", choices=["train", "val", "test"], default="test", help="default: test")
    parser.add_argument("--protocol", choices=["standard", "original"], help="see docs/scoring.md (default: the run's)")
    parser.add_argument(
        "--out", "--results", metavar="FILE", type=Path, help="the COCO results file (default: in RUN/results/)"
    )
    parser.add_argument(
        "--boxes", metavar="FILE", help="COCO boxes of the images: also score whether attention is on the named object"
    )
    parser.add_argument("--no-meteor", action="store_true", help="skip METEOR, the slowest score")
    parser.add_argument("--json", action="store_true", help="print only one JSON object")
    add_data(parser, "the run's own")
    add_decoder(parser)


def run(options: Namespace) -> None:
    from hierattn import destinations, files
    from hierattn.console import say, table
    from hierattn.errors import UserError
    from hierattn.metrics.meteor import NO_JAVA, has_java
    from hierattn.metrics.scores import doubts_about_cider, score_table
    from hierattn.runs.pretrained import open_run
    from hierattn.runtime import start_on_device

    check_root(options.root)
    stored = open_run(options.run, options.trust_code, options.prompt)
    if options.out:
        inputs = [options.boxes, options.data, stored.config.data.captions]
        destinations.check_destination(options.out, destinations.RESULTS, inputs)
    if not (options.no_meteor or has_java()):
        say(NO_JAVA)
    start_on_device()
    from hierattn.cli.records import data_for, names_other_data, records_for
    from hierattn.datasets.sources import read_given
    from hierattn.detection.attention import score_attention
    from hierattn.detection.boxes import read_boxes
    from hierattn.inference.decoder import Decoder, choose_decoder
    from hierattn.runs.data import source_to_score_on
    from hierattn.runs.restoring import load_captioner
    from hierattn.training.evaluation import caption_split, training_captions

    settings, sample = choose_decoder(stored.decoding, **decoder_of(options))
    decoder = Decoder(stored, load_captioner(stored, options.phase), settings, sample)
    if options.boxes and "local" not in decoder.branches:
        raise UserError(f"--boxes needs a captioner that attends to boxes, and {stored.folder} does not")
    boxes = None
    if options.boxes:
        data = data_for(stored, options)
        is_other = names_other_data(stored, options)
        source = source_to_score_on(data, stored.split) if is_other else read_given(data).as_stored(stored.split)
        boxes = read_boxes(data, source, options.boxes, options.split)
    records, _ = records_for(stored, options, stored.split)
    captioned = caption_split(stored, decoder, records, options.split, options.seed, with_boxes=bool(boxes))
    method = "sample" if sample else f"beam{settings.beam}" if settings.beam > 1 else "greedy"
    name = "-".join(filter(None, [options.data and Path(options.data).stem, options.phase, options.split, method]))
    path = options.out or stored.captions_file(name)
    files.write_json(path, captioned.results())
    say(f"Captions: {path}")
    for doubt in doubts_about_cider(records.captions[options.split]):
        say(doubt)
    scores = captioned.scores(options.protocol or stored.config.evaluation.protocol, not options.no_meteor)
    statistics = captioned.statistics(training_captions(stored, records))
    if boxes:
        statistics |= score_attention(captioned, boxes)
    if options.json:
        print(json.dumps(scores | statistics))
    else:
        rows = [
            [key + ("" if key in ("mean_length", "named_objects") else " (%)"), str(round(value, 1))]
            for key, value in statistics.items()
        ]
        print(score_table({method: scores}, options.split), table(rows), sep="\n\n")
