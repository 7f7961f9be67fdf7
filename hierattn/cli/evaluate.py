import dataclasses
import json
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from hierattn.cli.options import (
    add_boxes,
    add_data,
    add_decoder,
    add_ensemble,
    add_length,
    add_run,
    add_siglip,
    check_root,
    decoder_of,
    length_of,
)


def arguments(parser: ArgumentParser) -> None:
    add_run(parser)
    parser.add_argument("--split", choices=["train", "val", "test"], default="test", help="default: test")
    parser.add_argument(
        "--protocol", choices=["standard", "original"], help="see docs/research/scoring.md (default: the run's)"
    )
    parser.add_argument("--out", metavar="FILE", type=Path, help="the COCO results file (default: in RUN/results/)")
    add_boxes(parser)
    add_siglip(parser)
    parser.add_argument("--no-meteor", action="store_true", help="skip METEOR, the slowest score")
    parser.add_argument("--json", action="store_true", help="print only one JSON object")
    add_data(parser, "the run's own")
    add_ensemble(parser)
    add_length(parser)
    add_decoder(parser)


class Evaluated(NamedTuple):
    method: str
    scores: dict[str, float | None]
    errors: Mapping[str, float | None]
    statistics: dict[str, float]


def run(options: Namespace) -> None:
    from hierattn.metrics.evidence import ERROR_TITLES
    from hierattn.metrics.scores import TITLES, score_table, titles_with
    from hierattn.system.console import table

    method, scores, errors, statistics = evaluate(options)
    if options.json:
        print(json.dumps({**scores, **errors, **statistics}))
        return
    rows = [
        [key + ("" if key in ("mean_length", "named_objects") else " (%)"), str(round(value, 1))]
        for key, value in statistics.items()
    ]
    main_table = score_table({method: scores}, options.split, titles_with([x for x in scores if x not in TITLES]))
    print(main_table, score_table({method: errors}, options.split, ERROR_TITLES), table(rows), sep="\n\n")


def evaluate(options: Namespace) -> Evaluated:
    from hierattn.app.captioning.sources import open_source
    from hierattn.config.summary import caveats_of_scores
    from hierattn.metrics.meteor import NO_JAVA, has_java
    from hierattn.metrics.scores import doubts_about_cider
    from hierattn.system import destinations, files
    from hierattn.system.console import say
    from hierattn.system.runtime import start_on_device

    check_root(options.root)
    stored = open_source(options.run, options.trust_code, options.prompt)
    if options.out:
        inputs = [options.boxes, options.data, stored.config.data.captions]
        destinations.check_destination(options.out, destinations.RESULTS, inputs)
    if not (options.no_meteor or has_java()):
        say(NO_JAVA)
    start_on_device()
    from hierattn.app.captioning.style import choose_style
    from hierattn.cli.records import data_to_score_on, decoder_for, records_for
    from hierattn.detection.attention import score_attention
    from hierattn.runs.evidence import find_boxes, gather_evidence
    from hierattn.training.evaluation import caption_split, training_captions

    style = choose_style(stored, **decoder_of(options), **length_of(options))
    runs = [stored, *(open_source(name, options.trust_code, options.prompt) for name in options.ensemble)]
    for each in runs:
        each.weights("captioner", options.phase)  # This names a missing phase before any extraction.
    records, split = records_for(stored, options, stored.split)
    data, references = data_to_score_on(stored, options), records.captions[options.split]
    decoder = decoder_for(runs, options.phase, style, records, data, split, options.split)
    boxes = find_boxes(data, split, options.split, options.boxes)
    evidence = gather_evidence(data, split, options.split, list(references), boxes, options.siglip)
    scores_attention = bool(options.boxes) and "local" in decoder.branches
    captioned = caption_split(stored, decoder, records, options.split, options.seed, with_boxes=scores_attention)
    method = "sample" if style.sample else f"beam{style.settings.beam}" if style.settings.beam > 1 else "greedy"
    method += f"-ensemble{len(runs)}" if options.ensemble else ""
    name = "-".join(filter(None, [options.data and Path(options.data).stem, options.phase, options.split, method]))
    path = options.out or stored.captions_file(name)
    files.write_json(path, captioned.results())
    say(f"Captions: {path}")
    for doubt in doubts_about_cider(references) + caveats_of_scores(dataclasses.replace(stored.config, data=data)):
        say(doubt)
    scores = captioned.scores(options.protocol or stored.config.evaluation.protocol, not options.no_meteor)
    statistics = captioned.statistics(training_captions(stored, records))
    errors = evidence.scores(references, captioned.captions)
    if boxes and scores_attention:
        statistics |= score_attention(captioned, boxes)
    return Evaluated(method, scores, errors, statistics)
