import itertools
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hierattn.cli.options import add_data, add_strict, add_trust, check_root
from hierattn.system.errors import UserError

if TYPE_CHECKING:
    from hierattn.config.schema import Config
    from hierattn.runs.run import Run

DEMO = (
    "This is the demo, on drawn scenes of shapes. For real data add --data flickr8k --root DIR (or coco, flickr30k),\n"
    "and for your own photographs --data custom --root DIR."
)


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", nargs="?", help="an experiment file, or the name of one of ours, such as hier_pg")
    add_data(parser)
    parser.add_argument("--out", metavar="RUN", type=Path, help="the run directory (default: runs/EXPERIMENT-DATA)")
    parser.add_argument(
        "--resume", metavar="RUN", type=Path, help="carry on with this run, with its own settings and records"
    )
    parser.add_argument("--start-from", metavar="RUN", help="fine-tune: begin with this run's weights and vocabulary")
    parser.add_argument(
        "--reuse",
        metavar="RUN",
        type=Path,
        action="append",
        default=[],
        help="take over this run's finished phases where the data and settings are the same",
    )
    parser.add_argument("--dry-run", action="store_true", help="print the settings, time, memory and disk, and stop")
    add_strict(parser)
    add_trust(parser)


def run(options: Namespace) -> None:
    if finished := train(options):
        print(report(finished))


def train(options: Namespace) -> "Run | None":
    from hierattn.config.loading import Request
    from hierattn.config.summary import main_settings, warnings_about
    from hierattn.runs.family import family_of
    from hierattn.runs.resuming import settings_for, stored_settings
    from hierattn.system.console import say, table
    from hierattn.system.runtime import start_on_device

    if options.resume and (options.experiment or options.data or options.out):
        raise UserError("--resume takes the experiment, the data set and the folder from the run; leave those out")
    if not (options.resume or options.experiment):
        raise UserError("name an experiment, such as hier_pg, or a run to --resume")
    check_root(options.root)
    settings = options.settings + ([f"start_from={options.start_from}"] if options.start_from else [])
    request = Request(options.experiment, options.data, options.root, settings, options.trust_code)
    folder = (options.resume or options.out or request.default_folder()).expanduser()
    config, layers = (
        stored_settings(folder, request) if options.resume else settings_for(request, folder, options.reuse)
    )
    if not options.dry_run:
        start_on_device()
    shown = table([["setting", "value", "from"], *main_settings(config, layers)], text_columns=(0, 1, 2))
    (print if options.dry_run else say)(shown)
    for warning in warnings_about(config, layers) + family_of(config.model.kind).warnings_about(config):
        say(warning)
    if options.dry_run:
        print(cost_of(config, folder))
        return None
    if config.data.layout == "scenes":
        say(DEMO)
    from hierattn.training import experiment

    return experiment.train(config, folder, options.reuse, options.strict, check_data=not options.resume)


def cost_of(config: "Config", folder: Path) -> str:
    from hierattn.runs.run import Run, is_run
    from hierattn.studies.cost import Estimator, duration, size

    done = [name for name in config.phases if is_run(folder) and Run.read(folder).is_done(name)]
    if not (cost := Estimator(config).cost(config, done)):
        return "A pretrained captioner has no estimate. docs/photographs/smolvlm.md has a measured time and memory."
    return (
        f"About {duration(cost.seconds)} of training on this processor, {size(cost.memory)} of memory, "
        f"{size(cost.disk)} in {folder} and {size(cost.records)} for the records. Extraction and scoring take "
        "further time."
    )


def report(run: "Run") -> str:
    from hierattn.config.summary import caveats_of_scores
    from hierattn.metrics.scores import score_table, titles_with
    from hierattn.runs.run import UNTRAINED

    lines, folder = [], shlex.quote(str(run.folder))
    if metrics := run.metrics():
        samples, before = run.test_captions(run.default_phase)[:5], run.test_report(UNTRAINED)
        lines += ["", "Some test captions:", *(f"  {item['image_id']}: {item['caption']}" for item in samples)]
        rows = ({"before training": before["scores"]} if before else {}) | metrics
        lines += held_out_scores(run, rows)
    else:
        best = {name: run.result(name)["best"] for name in run.validated_phases}
        lines += ["", score_table(best, "validation", titles_with(run.config.evaluation.metrics))]
    lines += caveats_of_scores(run.config) + worse_phases(run)
    if run.seen_splits(run.final_phase):
        lines.append(f"caption, serve and export use {run.final_phase}, which has since learnt from those images too.")
    if run.config.data.layout == "scenes":
        lines += ["", DEMO]
    if not run.family.is_exported_by_training:
        lines += ["", f"To caption: hierattn caption {folder} PHOTOS", f"For a SavedModel: hierattn export {folder}"]
    else:
        lines += ["", f"SavedModel: {run.saved_model}"]
    return "\n".join(
        [*lines, "Curves and attention maps:", f"  tensorboard --logdir {shlex.quote(str(run.tensorboard))}"]
    )


def held_out_scores(run: "Run", rows: dict[str, Any]) -> list[str]:
    from hierattn.metrics.estimate import FEWEST_IMAGES, too_few
    from hierattn.metrics.scores import TITLES, score_table, titles_with
    from hierattn.runs.run import UNTRAINED

    if (images := len(run.test_captions(run.default_phase))) < FEWEST_IMAGES:
        return ["", f"{too_few(images)} Judge the captions by eye, or caption more photographs.", *change_in_loss(run)]
    lines = ["", score_table(rows, f"test, {images:,} images", titles_with(run.config.evaluation.metrics))]
    before, after = ((run.test_report(phase) or {}).get("estimate") for phase in (UNTRAINED, run.default_phase))
    if after:
        low, high = after["interval"]
        lines.append(
            f"On new photographs like these, expect a {TITLES[after['metric']]} of {after['score']:.1f} (95% interval "
            f"{low:.1f} to {high:.1f}, from {images:,} test images, which were used neither to train nor "
            "to choose the model)."
        )
    if before and after:
        advice = "" if after["score"] > before["score"] else " Training has not helped, so keep the model that you had."
        lines.append(f"Before training it was {before['score']:.1f}.{advice}")
    return lines


def change_in_loss(run: "Run") -> list[str]:
    """On a few images, the loss is far steadier than a score of their captions."""
    from hierattn.runs.run import UNTRAINED

    if not (losses := run.test_losses()):
        return []
    before, after = losses
    advice = "The new model is nearer to your captions." if after < before else "Keep the model that you had."
    lines = [f"Their loss was {before:.1f} before training, and is {after:.1f} now; lower is better. {advice}"]
    for old, new in list(zip(run.test_captions(UNTRAINED), run.test_captions(run.default_phase), strict=True))[:5]:
        lines += [f"  {old['image_id']}", f"    before: {old['caption']}", f"    after:  {new['caption']}"]
    return lines


def worse_phases(run: "Run") -> list[str]:
    from hierattn.metrics.scores import TITLES

    scores, title = run.validation_scores(), TITLES.get(run.choosing_score, run.choosing_score)
    lines = [
        f"{later} made validation worse: {title} went from {scores[earlier]:.1f} to {scores[later]:.1f}."
        for earlier, later in itertools.pairwise(scores)
        if scores[later] < scores[earlier]
    ]
    if not lines:
        return []
    best = max(reversed(scores), key=scores.__getitem__)
    if best == run.default_phase:
        return [
            "",
            *lines,
            f"The best phase is {best}, which caption, evaluate and export use. --phase chooses another.",
        ]
    return ["", *lines, f"The best phase is {best}; --phase {best} selects it in caption, evaluate and export."]
