"""Installed fonts for the letters that Matplotlib's own lacks."""

import functools
import unicodedata

from matplotlib import font_manager, rcParams
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from hierattn.system.console import say


@functools.cache
def _installed() -> list[str]:
    """Matplotlib's cached list misses any font that was installed after its first use. Plain ones come first."""
    paths = {*font_manager.findSystemFonts(), *(font.fname for font in font_manager.fontManager.ttflist)}
    unusual = ("bold", "italic", "oblique", "light", "thin", "black", "serif", "mono", "emoji", "lastresort")
    return sorted(paths, key=lambda path: (sum(word in path.lower() for word in unusual), path))


@functools.cache
def _has(path: str, character: str) -> bool:
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):
        return False
    return font.scalable and "Last" not in font.family_name and bool(font.get_char_index(ord(character)))


#: The fonts found so far, which are tried first.
_chosen: dict[str, str] = {}


@functools.cache
def family_with(character: str) -> str | None:
    default = font_manager.findfont(font_manager.FontProperties())
    if _has(default, character) or unicodedata.category(character) in ("Cc", "Cf", "Zs"):
        return str(rcParams["font.family"][0])
    for path in (*_chosen, *_installed()):
        if _has(path, character):
            if path not in _chosen:
                font_manager.fontManager.addfont(path)
                _chosen[path] = FT2Font(path).family_name
            return _chosen[path]
    return None


@functools.cache
def _lacking(script: str) -> None:
    say(
        f"No installed font has the {script} characters of these captions, so pictures show them as \ufffd. Install "
        "one, such as Noto Sans; or use --html, where the browser draws the words."
    )


def choose_fonts(figure: Figure) -> None:
    for text in figure.findobj(Text):
        families = {character: family_with(character) for character in text.get_text() if not character.isascii()}
        for character in (character for character, family in families.items() if family is None):
            _lacking(unicodedata.name(character, "unnamed").split()[0].title().replace("Cjk", "CJK"))
            text.set_text(text.get_text().replace(character, "\ufffd"))
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *filter(None, families.values())])))
