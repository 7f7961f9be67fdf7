"""The built-in data set: drawn scenes of coloured shapes, saved as photographs with COCO annotations."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from hierattn.system import cache, files

VERSION = 1
SIZE = 128
COLOURS = {
    "red": (220, 40, 40), "orange": (245, 140, 30), "yellow": (235, 225, 40), "green": (45, 175, 60),
    "cyan": (50, 210, 215), "blue": (45, 85, 225), "purple": (140, 55, 205), "pink": (245, 95, 185),
}  # fmt: skip
#: Outlines in a unit square; the circle has none.
SHAPES: dict[str, list[tuple[float, float]]] = {
    "circle": [],
    "square": [(0, 0), (1, 0), (1, 1), (0, 1)],
    "triangle": [(0.5, 0), (1, 1), (0, 1)],
    "diamond": [(0.5, 0), (1, 0.5), (0.5, 1), (0, 0.5)],
    "cross": [(x / 3, y / 3) for x, y in
              [(1, 0), (2, 0), (2, 1), (3, 1), (3, 2), (2, 2), (2, 3), (1, 3), (1, 2), (0, 2), (0, 1), (1, 1)]],
}  # fmt: skip


@dataclass(frozen=True)
class Thing:
    colour: str
    shape: str
    left: int
    top: int
    size: int

    def __str__(self) -> str:
        return f"{'an' if self.colour == 'orange' else 'a'} {self.colour} {self.shape}"


def arrange(number: int) -> list[Thing]:
    """Three or four things in random order. No two share a colour, a row or a column."""
    random = np.random.default_rng([VERSION, number])
    count = int(random.integers(3, 5))
    cell = SIZE // 4
    things = []
    for colour, column, row in zip(*(random.permutation(n)[:count] for n in (len(COLOURS), 4, 4)), strict=True):
        size = int(random.integers(20, 31))
        left, top = (int(place * cell + random.integers(1, cell - size)) for place in (column, row))
        things.append(Thing(list(COLOURS)[colour], list(SHAPES)[random.integers(len(SHAPES))], left, top, size))
    return things


def draw(number: int) -> Image.Image:
    random = np.random.default_rng([VERSION, number, 1])
    scale = 3  # Drawn large and shrunk, for smooth edges.
    image = Image.new("RGB", (SIZE * scale, SIZE * scale), (int(random.integers(190, 240)),) * 3)
    pen = ImageDraw.Draw(image)
    for thing in arrange(number):
        colour = tuple(int(value + random.integers(-8, 9)) for value in COLOURS[thing.colour])
        left, top, size = thing.left * scale, thing.top * scale, thing.size * scale - 1
        if outline := SHAPES[thing.shape]:
            pen.polygon([(left + x * size, top + y * size) for x, y in outline], colour)
        else:
            pen.ellipse((left, top, left + size, top + size), colour)
    return image.reduce(scale)


def captions(number: int) -> list[str]:
    things = arrange(number)
    across, down = sorted(things, key=lambda t: t.left), sorted(things, key=lambda t: t.top)

    def listed(order: list[Thing]) -> str:
        return f"{', '.join(map(str, order[:-1]))} and {order[-1]}"

    texts = [
        f"from left to right, {listed(across)}",
        f"we see {listed(across)} side by side",
        f"there is {across[0]} to the left of {listed(across[1:])}",
        f"the picture shows {down[0]} above {listed(down[1:])}",
        f"{'three' if len(things) == 3 else 'four'} shapes, with {across[0]} on the left and {across[-1]} on the right",
    ]
    return [f"{text.capitalize()}." for text in texts]


def ensure(count: int) -> Path:
    """The folder of the first `count` scenes, drawn if need be."""
    return cache.cached_folder(cache.SCENES, f"v{VERSION}-{count}", lambda folder: _write(folder, count))


def _write(folder: Path, count: int) -> None:
    (folder / "images").mkdir()
    images, boxes, texts = [], [], []
    for number in range(count):
        draw(number).save(folder / "images" / f"{number:06d}.png", compress_level=1)
        images.append({"id": number, "file_name": f"images/{number:06d}.png", "width": SIZE, "height": SIZE})
        texts += [{"image_id": number, "caption": caption} for caption in captions(number)]
        boxes += [
            {"image_id": number, "category_id": list(SHAPES).index(t.shape) + 1, "iscrowd": 0,
             "bbox": [t.left, t.top, t.size, t.size], "area": t.size**2}
            for t in arrange(number)
        ]  # fmt: skip
    categories = [{"id": index, "name": name} for index, name in enumerate(SHAPES, 1)]
    for name, annotations in (("instances", boxes), ("captions", texts)):
        numbered = [{"id": index, **annotation} for index, annotation in enumerate(annotations, 1)]
        files.write_json(
            folder / f"{name}.json", {"images": images, "annotations": numbered, "categories": categories}, None
        )
