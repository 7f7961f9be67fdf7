"""Puts a page together from the small files in assets/, so that it loads nothing from anywhere."""

import json
import re
from pathlib import Path
from typing import Any

ASSETS = Path(__file__).with_name("assets")


def assemble(name: str, data: dict[str, Any]) -> str:
    """The page with each file that it includes, and with `data` for its script."""

    def read(file: str) -> str:
        return (ASSETS / file).read_text(encoding="utf-8")

    html = re.sub(r"/\* include (\S+) \*/", lambda found: read(found[1]), read(name))
    # With every < escaped, no caption or file name can close the script element. The page adds them only as text.
    return html.replace(">DATA<", ">" + json.dumps(data, separators=(",", ":")).replace("<", "\\u003c") + "<", 1)
