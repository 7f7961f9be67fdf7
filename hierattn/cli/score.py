import json
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hierattn.data.datasets.report import ReadReport


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--references", required=True, type=Path, metavar="R", help="COCO captions, or {id: [captions]}"
    )
    parser.add_argument("--candidates", required=True, type=Path, metavar="C", help="COCO results, or {id: [caption]}")
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--tokenized", action="store_true", help="the text is tokenised already")
    group.add_argument(
        "--protocol", choices=["standard", "original"], default="standard", help="see docs/research/scoring.md"
    )
    parser.add_argument("--labels", type=Path, metavar="FILE", help="for CHAIR: COCO boxes, or {id: [labels]}")
    parser.add_argument(
        "--images", type=Path, metavar="DIR", help="the photographs, for SigLIP's scores (downloads 0.8 GB)"
    )
    parser.add_argument("--no-meteor", action="store_true", help="skip METEOR, the slowest score")
    parser.add_argument("--json", action="store_true", help="print only one JSON object")


def run(options: Namespace) -> None:
    from hierattn.metrics.evidence import ERROR_TITLES
    from hierattn.metrics.scores import score_table

    images, scores = score_captions(options)
    if options.json:
        print(json.dumps(scores))
        return
    row = {f"{images:,} images": scores}
    print(score_table(row, "scores"))
    if scores.keys() & ERROR_TITLES.keys():
        print(f"\n{score_table(row, 'errors', ERROR_TITLES)}")


def _by_id(source: Path | Mapping[Any, Any], report: "ReadReport | None" = None) -> dict[str, list[str]]:
    """From Python, the captions may be a dictionary, of one text or several for each image."""
    from hierattn.app.folders.reading import read_by_id
    from hierattn.data.text.cleaning import clean_caption, clean_id

    if isinstance(source, Path):
        return read_by_id(source, report)
    lists = {clean_id(image): x if isinstance(x, list | tuple) else [x] for image, x in source.items()}
    return {image: [clean_caption(text, f"image {image}") for text in texts] for image, texts in lists.items()}


def score_captions(options: Namespace) -> tuple[int, dict[str, float | None]]:
    """The number of images that were scored, and the scores."""
    from hierattn.cli.score_evidence import find_photographs, read_labels
    from hierattn.data.datasets.report import ReadReport
    from hierattn.metrics.evidence import Evidence
    from hierattn.metrics.meteor import NO_JAVA, has_java
    from hierattn.metrics.scores import apply_protocol, doubts_about_cider, score
    from hierattn.system.console import listing, say
    from hierattn.system.errors import UserError
    from hierattn.system.runtime import start_on_device

    report = ReadReport()
    references = {image: list(filter(None, texts)) for image, texts in _by_id(options.references, report).items()}
    for reason, counted in report.left_out.items():
        say(f"Left out {counted.captions:,} references {reason}.")
    emptied = {image for counted in report.left_out.values() for image in counted.names if not references[image]}
    if emptied:
        say(f"Left out {len(emptied):,} images that have no other reference: {listing(sorted(emptied))}")
    candidates = {}
    for image, texts in _by_id(options.candidates).items():
        if len(texts) != 1:
            raise UserError(
                f"{options.candidates!s:.200}: image {image} has {len(texts)} candidates, and needs exactly one"
            )
        if image not in emptied:
            candidates[image] = texts[0]
    tokenised = apply_protocol(references, candidates, "tokenized" if options.tokenized else options.protocol)
    if not (options.no_meteor or has_java()):
        say(NO_JAVA)
    for doubt in doubts_about_cider({image: references[image] for image in candidates}):
        say(doubt)
    if len(candidates) < len(references):
        say(f"Scoring the {len(candidates):,} images that have a candidate, of {len(references):,} with references.")
    labels, pictures = read_labels(options.labels, candidates) if options.labels else None, None
    if options.images:
        paths = find_photographs(options.images, candidates)
        start_on_device()
        from hierattn.runs.evidence import pictures_of

        pictures = pictures_of(paths)
    errors = Evidence(labels, pictures).scores(references, candidates) if labels or pictures else {}
    return len(candidates), score(*tokenised, not options.no_meteor) | errors
