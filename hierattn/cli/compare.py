import dataclasses
import hashlib
import itertools
import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hierattn.cli.options import add_boxes, add_data, add_siglip, add_trust, check_root
from hierattn.system.errors import UserError

if TYPE_CHECKING:
    from hierattn.runs.run import Run
    from hierattn.runs.source import CaptionerSource


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        metavar="RUN[:PHASE]",
        nargs="+",
        help="run directories or pretrained models, the baseline first; one run alone compares its phases",
    )
    parser.add_argument("--split", choices=["val", "test"], default="test", help="default: test")
    parser.add_argument(
        "--html", metavar="FILE", type=Path, default=Path("compare.html"),
        help="the page of the images where the runs differ most (default: compare.html)",
    )  # fmt: skip
    parser.add_argument("--no-meteor", action="store_true", help="skip METEOR, the slowest score")
    parser.add_argument("--json", action="store_true", help="print only one JSON object")
    add_boxes(parser)
    add_siglip(parser)
    add_data(parser, "each run's own")
    add_trust(parser)


def run_and_phase(name: str) -> tuple[str, str | None]:
    """`RUN:PHASE` names one phase of a run, unless a folder has that whole name."""
    folder, _, phase = name.rpartition(":")
    return (folder, phase) if os.path.isdir(folder) and not os.path.exists(name) else (name, None)


def same_weights(runs: Mapping[str, "Run"], phases: Mapping[str, str | None]) -> Iterator[str]:
    """Runs that share a phase through --reuse may both have it as their best, and then every difference is zero."""

    def digest(run: "Run", phase: str) -> str:
        weights = run.weights("captioner", phase)
        return hashlib.sha256(b"".join(weights[name].tobytes() for name in sorted(weights))).hexdigest()

    digests = {
        name: {phase: digest(run, phase) for phase in run.has_weights("captioner")} for name, run in runs.items()
    }
    for first, second in itertools.combinations(runs, 2):
        if digests[first][str(phases[first])] != digests[second][str(phases[second])]:
            continue
        shared = set(digests[first].values()) & set(digests[second].values())
        others = [
            f"{run_and_phase(name)[0]}:{phase}"
            for name in (first, second)
            for phase, weights in digests[name].items()
            if weights not in shared
        ]
        advice = f" These phases differ, and can be named instead: {', '.join(others)}." if others else ""
        yield f"{first} ({phases[first]}) and {second} ({phases[second]}) have the same weights.{advice}"


def seed_groups(runs: Mapping[str, "CaptionerSource"]) -> list[list[str]]:
    """The runs that differ only in their seeds, each in the order of its seeds. A single group is not formed."""
    from hierattn.config.trees import matches, values_of
    from hierattn.runs.resuming import FREE

    groups: dict[str, dict[tuple[int, ...], str]] = {}
    for name, run in runs.items():
        values = values_of(run.config)
        seeds = tuple(values.pop(key) for key in list(values) if key == "seed" or matches(key, ["phases.*.seed"]))
        method = {key: x for key, x in values.items() if not matches(key, FREE) or key.endswith("code.digest")}
        key = json.dumps([method, run_and_phase(name)[1], getattr(run, "fingerprint", name)], sort_keys=True)
        groups.setdefault(name if seeds in groups.get(key, {}) else key, {})[seeds] = name
    found = [[group[seeds] for seeds in sorted(group)] for group in groups.values()]
    return found if len(found) > 1 else [[name] for name in runs]


def run(options: Namespace) -> None:
    from hierattn.app.captioning.sources import open_source
    from hierattn.runs.run import Run
    from hierattn.system import destinations, files
    from hierattn.system.console import say
    from hierattn.system.runtime import start_on_device

    check_root(options.root)
    destinations.check_destination(options.html, destinations.COMPARISON_PAGE, [options.data, options.boxes])
    names = list(dict.fromkeys(options.runs))
    if len(options.runs) == 1 and run_and_phase(names[0])[1] is None:
        only = open_source(names[0], options.trust_code)
        names = [f"{names[0]}:{phase}" for phase in (only.validated_phases if isinstance(only, Run) else ())]
    if len(names) < 2:
        raise UserError("compare needs at least two different runs, or two phases of one run")
    runs = {name: open_source(run_and_phase(name)[0], options.trust_code) for name in names}
    start_on_device()
    from hierattn.app.captioning.style import choose_style
    from hierattn.cli.records import data_to_score_on, decoder_for, phase_to_score, records_for
    from hierattn.config.summary import caveats_of_scores
    from hierattn.data.records.batches import thumbnails
    from hierattn.metrics.comparison import Comparison
    from hierattn.plots.comparison import comparison_page
    from hierattn.runs.evidence import find_boxes, gather_evidence
    from hierattn.training.evaluation import caption_split

    # A pretrained model has no split of its own, so it takes that of the first run that has one.
    splits = [stored.split for stored in runs.values()]
    shared_split = next((split for split in splits if split.images), splits[0])
    records, images = {}, {}
    for name, stored in runs.items():
        records[name], images[name] = records_for(
            stored, options, stored.split if stored.split.images else shared_split
        )

    def by_first_runs_ids(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
        """A photograph that was moved between two runs has another id in each."""
        known = images[names[0]].recognise(images[name].images)
        return {known[image].id: value for image, value in values.items() if image in known}

    references = Comparison.shared(
        {name: by_first_runs_ids(name, records[name].captions[options.split]) for name in runs}
    )
    data, split = data_to_score_on(runs[names[0]], options), images[names[0]]
    boxes = find_boxes(data, split, options.split, options.boxes)
    evidence = gather_evidence(data, split, options.split, list(references), boxes, options.siglip)
    captions, phases = {}, {}
    for name, stored in runs.items():
        scored_on = records[name], data_to_score_on(stored, options), images[name], options.split
        phase = phase_to_score(stored, run_and_phase(name)[1], images[name], options.split)
        phases[name] = phase or (stored.default_phase if isinstance(stored, Run) else None)
        decoder = decoder_for([stored], phases[name], choose_style(stored), *scored_on)
        captions[name] = by_first_runs_ids(name, caption_split(stored, decoder, records[name], options.split).captions)
    comparison = Comparison(references, captions, not options.no_meteor, evidence, phases, seed_groups(runs))
    pictures = thumbnails(records[names[0]], options.split, comparison.most_different())
    files.write_text(options.html, comparison_page(comparison, pictures))
    print(json.dumps(comparison.summary()) if options.json else comparison.table(options.split))
    on_data = (dataclasses.replace(x.config, data=data_to_score_on(x, options)) for x in runs.values())
    for caveat in dict.fromkeys(caveat for config in on_data for caveat in caveats_of_scores(config)):
        say(caveat)
    for line in same_weights({name: x for name, x in runs.items() if isinstance(x, Run)}, phases):
        say(line)
    say(f"Where they differ most: {options.html}")
