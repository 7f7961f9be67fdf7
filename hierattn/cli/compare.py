import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from hierattn.cli.options import add_data, add_trust, check_root
from hierattn.cli.records import records_for
from hierattn.errors import UserError


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="+", help="run directories, or smolvlm; the first is the baseline")
    parser.add_argument("--split", choices=["val", "test"], default="test", help="default: test")
    parser.add_argument(
        "--html", "--out", metavar="FILE", type=Path, default=Path("compare.html"),
        help="the page of the images where the runs differ most (default: compare.html)",
    )  # fmt: skip
    parser.add_argument("--no-meteor", action="store_true", help="skip METEOR, the slowest score")
    parser.add_argument("--json", action="store_true", help="print only one JSON object")
    add_data(parser, "each run's own")
    add_trust(parser)


def run(options: Namespace) -> None:
    from hierattn import files
    from hierattn.console import say
    from hierattn.runs.pretrained import open_run
    from hierattn.runtime import start_on_device

    if len(set(options.runs)) < 2:
        raise UserError("compare needs at least two different runs")
    check_root(options.root)
    files.check_writable(options.html)
    runs = {name: open_run(name, options.trust_code) for name in options.runs}
    start_on_device()
    from hierattn.data.batches import thumbnails
    from hierattn.metrics.comparison import Comparison
    from hierattn.plots.comparison import comparison_page
    from hierattn.runs.restoring import load_captioner
    from hierattn.serving.decoder import Decoder
    from hierattn.training.evaluation import caption_split

    records = {name: records_for(stored, options) for name, stored in runs.items()}
    references = Comparison.shared({name: found.captions[options.split] for name, found in records.items()})
    captions = {
        name: caption_split(x, Decoder(x, load_captioner(x), x.decoding), records[name], options.split).captions
        for name, x in runs.items()
    }
    comparison = Comparison(references, captions, not options.no_meteor)
    pictures = thumbnails(records[options.runs[0]], options.split, comparison.most_different())
    files.write_text(options.html, comparison_page(comparison, pictures))
    print(json.dumps(comparison.summary()) if options.json else comparison.table(options.split))
    say(f"Where they differ most: {options.html}")
