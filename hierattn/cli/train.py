import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from hierattn.cli.options import add_data, add_strict, add_trust

if TYPE_CHECKING:
    from hierattn.runs.run import Run

DEMO = (
    "This is the demo, on drawn scenes of shapes. For real data add --data flickr8k --root DIR (or coco, flickr30k),\n"
    "and for your own photographs --data custom --root DIR."
)


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", help="an experiment file, or the name of one of ours, such as hier_pg")
    add_data(parser)
    parser.add_argument("--out", metavar="RUN", type=Path, help="the run directory (default: runs/EXPERIMENT-DATA)")
    parser.add_argument("--start-from", metavar="RUN", help="fine-tune: begin with this run's weights and vocabulary")
    parser.add_argument(
        "--reuse",
        metavar="RUN",
        type=Path,
        action="append",
        default=[],
        help="take over this run's finished phases where the data and settings are the same",
    )
    add_strict(parser)
    add_trust(parser)


def run(options: Namespace) -> None:
    from hierattn.config.loading import Request
    from hierattn.console import say
    from hierattn.runs.resuming import config_for
    from hierattn.runtime import start_tensorflow

    settings = options.settings + ([f"start_from={options.start_from}"] if options.start_from else [])
    request = Request(options.experiment, options.data, options.root, settings, options.trust_code)
    folder = (
        options.out or Path("runs") / f"{Path(options.experiment).stem}-{config_for(request).data.name}"
    ).expanduser()
    config = config_for(request, folder)
    start_tensorflow()
    from hierattn.training.experiment import train

    if config.data.layout == "scenes":
        say(DEMO)
    if finished := train(config, folder, options.reuse, options.strict):
        print(report(finished))


def report(run: "Run") -> str:
    from hierattn.metrics.scores import score_table

    lines = []
    if metrics := run.metrics():
        samples = run.test_captions(list(metrics)[-1])[:5]
        lines += ["", "Some test captions:", *(f"  {item['image_id']}: {item['caption']}" for item in samples)]
        lines += ["", score_table(metrics, "test")]
    else:
        best = {name: run.result(name)["best"] for name in run.has_weights("captioner")}
        lines += ["", score_table({name: {"meteor": None} | row for name, row in best.items()}, "validation")]
    lines += ["", DEMO] * (run.config.data.layout == "scenes")
    lines += ["", f"SavedModel: {run.saved_model}", "Curves and attention maps:"]
    return "\n".join([*lines, f"  tensorboard --logdir {shlex.quote(str(run.tensorboard))}"])
