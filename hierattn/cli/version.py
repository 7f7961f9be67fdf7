"""`hierattn --version`, from the installed packages' metadata, so that it need not import them."""

from argparse import Action, ArgumentParser
from typing import Any

from hierattn.system.provenance import versions


class PrintVersion(Action):
    def __call__(self, parser: ArgumentParser, *_: Any) -> None:  # type: ignore[override]
        print("hierattn {hierattn}, TensorFlow {tensorflow}, Keras {keras}".format(**versions()))
        parser.exit()
