"""`hierattn study`, from a checkout."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from hierattn.cli.main import main

    sys.exit(main(command="study"))
