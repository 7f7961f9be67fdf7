"""`hierattn --version`, from the installed packages' metadata, so that it need not import them."""

from argparse import Action, ArgumentParser
from importlib import metadata
from typing import Any


def version_of(*names: str) -> str:
    """The version of the first of these packages that is installed."""
    return next((found.version for name in names for found in metadata.distributions(name=name)), "unknown")


class PrintVersion(Action):
    def __call__(self, parser: ArgumentParser, *_: Any) -> None:  # type: ignore[override]
        tensorflow = version_of("tensorflow", "tensorflow-cpu", "tf-nightly")
        print(f"hierattn {version_of('hierattn')}, TensorFlow {tensorflow}, Keras {version_of('keras')}")
        parser.exit()
