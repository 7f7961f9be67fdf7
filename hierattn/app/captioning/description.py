"""A caption with all that is known of it."""

import base64
import dataclasses
import html
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Description:
    """A caption, and where the model looked. The arrays have one row for each of `words`."""

    caption: str
    words: list[str]  # With "<END>", unless the caption was cut off.
    image: np.ndarray  # [height, width, 3]
    global_attention: np.ndarray | None = None  # [word, region], the grid row by row
    local_attention: np.ndarray | None = None  # [word, object]
    sentinel: np.ndarray | None = None  # [word]
    boxes: np.ndarray | None = None  # [object, 4]: left, top, right, bottom, from 0 to 1
    confidence: float = 1.0  # An estimate of the chance that the caption has no error.
    truncated: bool = False  # True if it reached the limit on length before its end.
    alternatives: tuple["Description", ...] = ()  # With `num`: other captions of the picture.
    given_words: int = 0  # How many of `words` are the prefix, or were put before it.
    prompt_tokens: int = 0  # What the model read, the picture included.
    caption_tokens: int = 0  # What it wrote.
    view: tuple[float, ...] = (0, 0, 1, 1)  # The part of the picture that the grid covers.

    def figures(self) -> dict[str, "Figure"]:
        """Matplotlib figures of each word's `global_attention` and `local_attention`, where it has them."""
        from hierattn.plots.attention import attention_figures

        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return attention_figures(self.image, self.words, arrays, self.boxes, self.view)

    def _repr_html_(self) -> str:
        from hierattn.plots.attention import png

        pictures = [
            f'<img alt="{name}" src="data:image/png;base64,{base64.b64encode(png(figure)).decode()}">'
            for name, figure in self.figures().items()
        ]
        return "<br>".join([f"<b>{html.escape(self.caption)}</b>", *pictures])

    def preceded_by(self, text: str) -> "Description":
        """The same with a text in front that the model did not write, whose words attend to all regions alike."""
        words = text.split()
        arrays: dict[str, Any] = {}
        for name in ("global_attention", "local_attention", "sentinel"):
            if (rows := getattr(self, name)) is not None:
                even = np.full((len(words), *rows.shape[1:]), 1 / rows.shape[1] if rows.ndim > 1 else 0, rows.dtype)
                arrays[name] = np.concatenate([even, rows])
        caption, given = " ".join([*words, self.caption]).strip(), len(words) + self.given_words
        return dataclasses.replace(self, caption=caption, words=words + self.words, given_words=given, **arrays)

    def replaced_by(self, text: str) -> "Description":
        """A caption that is known to be right, in the place of the model's."""
        names = ("global_attention", "local_attention", "sentinel")
        empty: dict[str, Any] = {name: rows[:0] for name in names if (rows := getattr(self, name)) is not None}
        nothing = dataclasses.replace(self, caption="", words=[], confidence=1.0, truncated=False, **empty)
        return dataclasses.replace(nothing.preceded_by(text), given_words=self.given_words)


def as_json(name: str, result: Description) -> dict[str, Any]:
    found: dict[str, Any] = {"image": name, "caption": result.caption, "confidence": round(result.confidence, 3)}
    if result.truncated:
        found["truncated"] = True
    if result.alternatives:
        found["captions"] = [result.caption, *(other.caption for other in result.alternatives)]
    return found
