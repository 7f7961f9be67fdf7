import importlib.util
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from hierattn.cli.options import add_data, check_root
from hierattn.system.errors import UserError

PACKAGES = {"official": "tf-models-official", "keras_cv": "keras-cv", "tensorflow_addons": "tensorflow-addons"}


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("experiment", help="an experiment file, or one of ours: faster_rcnn, faster_rcnn_small")
    add_data(parser)
    parser.add_argument("--out", metavar="RUN", type=Path, help="the run directory (default: runs/EXPERIMENT-DATA)")


def run(options: Namespace) -> None:
    from hierattn.config.loading import Request
    from hierattn.runs.detector import DetectorRun
    from hierattn.system.runtime import start_on_device

    check_root(options.root)
    if absent := [name for module, name in PACKAGES.items() if importlib.util.find_spec(module) is None]:
        raise UserError(
            f"detector training needs {', '.join(absent)}, which install only on Python 3.11 or 3.10, on x86 Linux or "
            "an Intel Mac. The detector that it writes there, and every other command, work everywhere"
        )
    request = Request(options.experiment, options.data, options.root, options.settings)
    folder = (options.out or request.default_folder()).expanduser()
    stored = DetectorRun(folder)
    config = stored.config_for(request)
    start_on_device(*PACKAGES)
    from hierattn.detection.training import train_detector

    scores = train_detector(config, stored)
    print(
        f"Test AP {scores['ap']:.3f}, AP50 {scores['ap50']:.3f} (from 0 to 1).\n"
        "To caption with its objects, add to train or prepare:\n"
        f"  --set data.local_encoder.kind=detector {shlex.quote(f'data.local_encoder.weights={stored.saved_model}')}\n"
        f"Curves and boxes:\n  tensorboard --logdir {shlex.quote(str(stored.tensorboard))}"
    )
