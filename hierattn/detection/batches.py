"""Batches for the detector: of pictures, or of their feature maps where the convolutions are frozen."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import keras_cv
import numpy as np
import safetensors
import tensorflow as tf

from hierattn.config.schema import Detector
from hierattn.data.datasets.boxes import BoxedImage
from hierattn.data.images.pixels import load_image
from hierattn.data.records.batches import without_autotuning
from hierattn.models.base import Tensors
from hierattn.models.encoder import resize
from hierattn.runs.arrays import Arrays, load_arrays, save_arrays
from hierattn.system import files
from hierattn.system.console import progress, say
from hierattn.system.errors import UserError

MAX_BOXES = 100
#: Images in each file of cached maps.
CHUNK = 64

#: One image by its number. Boxes are top, left, bottom, right on the canvas.
Reader = Callable[[tf.Tensor], Tensors]


def fit(image: tf.Tensor, size: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The picture with its longer side at `size`, in the top left of a grey square; and its new height and width."""
    shape = tf.cast(tf.shape(image)[:2], tf.float32)
    extent = tf.maximum(tf.round(shape * size / tf.reduce_max(shape)), 1.0)
    canvas = tf.image.pad_to_bounding_box(resize(image, tf.cast(extent, tf.int32)) - 118.0, 0, 0, size, size) + 118.0
    return tf.ensure_shape(canvas, [size, size, 3]), extent


def pictures(
    images: Sequence[BoxedImage], categories: Sequence[int], size: int, flip_seed: int | None
) -> tuple[Reader, int]:
    """A reader of the images that have a box, and their number. With a seed, half are flipped."""
    flip = keras_cv.layers.RandomFlip("horizontal", bounding_box_format="yxyx", seed=flip_seed)
    classes = {category: number for number, category in enumerate(categories, 1)}
    usable = [
        (image.path, [a for a in image.annotations if not a["iscrowd"] and min(a["bbox"][2:]) >= 1]) for image in images
    ]
    usable = [(path, annotations[:MAX_BOXES]) for path, annotations in usable if annotations]
    named: set[Path] = set()

    def load(index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        for offset in range(len(usable)):  # The next image stands in for one that cannot be read.
            path, annotations = usable[(index + offset) % len(usable)]
            try:
                pixels = load_image(path)
            except UserError as error:
                if path not in named:
                    say(f"Skipped {error}")
                named.add(path)
                continue
            boxes = [[y, x, y + h, x + w] for x, y, w, h in (a["bbox"] for a in annotations)]
            return (
                pixels,
                np.array(boxes, np.float32),
                np.array([classes[a["category_id"]] for a in annotations], np.float32),
            )
        raise UserError("no training image can be read")

    def example(index: tf.Tensor) -> Tensors:
        pixels, boxes, labels = tf.numpy_function(load, [index], [tf.uint8, tf.float32, tf.float32])
        sample = {
            "images": tf.cast(tf.ensure_shape(pixels, [None, None, 3]), tf.float32),
            "bounding_boxes": {"boxes": tf.ensure_shape(boxes, [None, 4]), "classes": tf.ensure_shape(labels, [None])},
        }
        if flip_seed is not None:
            sample = flip(sample)
        canvas, extent = fit(sample["images"], size)
        boxes, labels = (sample["bounding_boxes"][key] for key in ("boxes", "classes"))
        boxes *= tf.tile(extent / tf.cast(tf.shape(pixels)[:2], tf.float32), [2])
        return {"images": canvas, "extents": extent, "boxes": boxes, "classes": tf.cast(labels, tf.int32)}

    return example, len(usable)


def cached_maps(read: Reader, count: int, backbone: keras.Model, folder: Path) -> Reader:
    """Runs each picture through the backbone once, and keeps its maps in `folder` as float16."""
    folder.mkdir(exist_ok=True)
    files.remove_partial(folder)
    spec = tf.data.Dataset.range(1).map(read).element_spec
    encode = tf.function(lambda image: tf.saturate_cast(backbone(image[None])[0], tf.float16), autograph=False)
    encode = encode.get_concrete_function(spec.pop("images"))
    spec["maps"] = tf.TensorSpec(encode.output_shapes, tf.float16)

    def file(index: int) -> Path:
        return folder / f"{index // CHUNK}.safetensors"

    for path in map(file, range(0, count, CHUNK)):
        try:
            load_arrays(path)
        except UserError:
            path.unlink(missing_ok=True)
    missing = [index for index in range(count) if not file(index).exists()]
    if missing:
        size = 2 * len(missing) * spec["maps"].shape.num_elements()
        say(f"Caching the maps of {len(missing):,} images: about {size / 1e9:.2f} GB in {folder}, until training ends.")
        files.check_free_space(folder, size, "choose an --out on a larger disk")
        examples = without_autotuning(tf.data.Dataset.from_tensor_slices(missing).map(read, os.cpu_count()).prefetch(2))
        chunk: Arrays = {}
        with progress("cache", count, count - len(missing), unit="image") as bar:
            for index, example in zip(missing, examples, strict=True):
                example["maps"] = encode(example.pop("images"))
                chunk |= {f"{index}/{name}": value.numpy() for name, value in example.items()}
                if (index + 1) % CHUNK == 0 or index + 1 == count:
                    save_arrays(file(index), chunk)
                    chunk = {}
                bar.update()

    def load(index: int) -> list[np.ndarray]:
        with safetensors.safe_open(file(index), "numpy") as stored:
            return [stored.get_tensor(f"{index}/{name}") for name in spec]

    def cached(index: tf.Tensor) -> Tensors:
        values = tf.numpy_function(load, [index], [x.dtype for x in spec.values()])
        found = {name: tf.ensure_shape(value, spec[name].shape) for name, value in zip(spec, values, strict=True)}
        return found | {"maps": tf.cast(found["maps"], tf.float32)}

    return cached


def batches(read: Reader, count: int, settings: Detector, seed: int, start: int) -> tf.data.Dataset:
    """An endless stream that begins with batch `start`. Boxes and classes are padded with -1."""

    def one_pass(number: tf.Tensor) -> tf.data.Dataset:
        order = tf.argsort(tf.random.stateless_uniform([count], tf.stack([seed, number])))
        return tf.data.Dataset.from_tensor_slices(order)

    done, into = divmod(start * settings.batch_size, count)
    examples = tf.data.Dataset.range(done, 2**31).flat_map(one_pass).skip(into).map(read, os.cpu_count())
    shapes = {name: x.shape for name, x in examples.element_spec.items()}
    shapes |= {"boxes": [MAX_BOXES, 4], "classes": [MAX_BOXES]}
    padding = {name: tf.cast(-1, x.dtype) for name, x in examples.element_spec.items()}
    padded = examples.padded_batch(settings.batch_size, shapes, padding, drop_remainder=True)
    return without_autotuning(padded.prefetch(2))
