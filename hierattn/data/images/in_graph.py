"""`pixels.load_image` in TensorFlow operations, for SavedModels. It reads JPEG and PNG, and no colour profile."""

import tensorflow as tf

from hierattn.data.images.colours import NEARLY_WHITE, WHITES
from hierattn.data.images.opening import END_OF_JPEG, FILLER, MAX_SIDE
from hierattn.data.images.pixels import MAX_PIXELS

UNREADABLE = "not a JPEG or PNG file that can be decoded"
TOO_LARGE = f"over the limit of {MAX_PIXELS:,} pixels, or of {MAX_SIDE:,} on a side"
#: A JPEG's EXIF data begins within this many bytes. A PNG's must come before its pixels to be seen here.
HEADER_BYTES = 1 << 18
ORIENTATION_TAG = 0x0112


def decode_picture(encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the upright RGB pixels and an empty string; or a grey picture and the reason why there are none."""
    grey = tf.fill([32, 32, 3], tf.constant(128, tf.uint8))
    # A graph cannot catch an error, but tf.data can drop the element that raised it. The stand-in then comes first.
    decoded = tf.data.Dataset.from_tensors(encoded).map(lambda encoded: _checked(encoded, grey)).ignore_errors()
    stand_in = tf.data.Dataset.from_tensors((grey, UNREADABLE))
    pixels, error = decoded.concatenate(stand_in).take(1).get_single_element()
    return tf.ensure_shape(pixels, [None, None, 3]), error


def _checked(encoded: tf.Tensor, grey: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    header = tf.cast(tf.io.decode_raw(tf.strings.substr(encoded, 0, HEADER_BYTES), tf.uint8), tf.int64)
    is_jpeg = tf.io.is_jpeg(encoded)

    def png_sides() -> tf.Tensor:
        is_png = tf.equal(tf.strings.substr(encoded, 0, 4), b"\x89PNG")
        with tf.control_dependencies([tf.debugging.Assert(is_png, [UNREADABLE])]):
            return _numbers(header, tf.constant([16, 20], tf.int64), 4, False)

    def decode() -> tuple[tf.Tensor, tf.Tensor]:
        pixels = tf.cond(is_jpeg, lambda: _jpeg(encoded), lambda: _png(encoded, header))
        return _upright(pixels, _orientation(header, is_jpeg)), tf.constant("")

    sides = tf.cond(is_jpeg, lambda: tf.io.extract_jpeg_shape(encoded, tf.int64)[:2], png_sides)
    is_too_large = (tf.reduce_max(sides) > MAX_SIDE) | (tf.reduce_prod(sides) > MAX_PIXELS)
    return tf.cond(is_too_large, lambda: (grey, tf.constant(TOO_LARGE)), decode)


def _jpeg(encoded: tf.Tensor) -> tf.Tensor:
    def decode(ending: bytes) -> tf.Tensor:
        return tf.io.decode_jpeg(encoded + ending, 3, dct_method="INTEGER_ACCURATE")  # Pillow uses this method.

    # As in `opening.py`, a file that lacks only its end marker gives the same pixels whatever comes before that.
    pixels = decode(END_OF_JPEG)
    has_end = tf.strings.substr(encoded, -2, 2) == END_OF_JPEG
    is_whole = tf.cond(has_end, lambda: has_end, lambda: tf.reduce_all(pixels == decode(FILLER + END_OF_JPEG)))
    with tf.control_dependencies([tf.debugging.Assert(is_whole, [UNREADABLE])]):
        return tf.identity(pixels)


def _png(encoded: tf.Tensor, header: tf.Tensor) -> tf.Tensor:
    depth, colour_type = header[24], header[25]

    def deep_grey() -> tf.Tensor:
        values, whites = tf.cast(tf.io.decode_png(encoded, 1, tf.uint16), tf.float32), tf.constant(WHITES, tf.float32)
        white = tf.reduce_min(tf.boolean_mask(whites, whites >= tf.reduce_max(values)))
        return tf.tile(values * (255 / white), [1, 1, 3])

    def on_a_ground() -> tf.Tensor:
        colours, alpha = tf.split(tf.cast(tf.io.decode_png(encoded, 4), tf.float32), [3, 1], 2)
        # Where a file has no alpha, TensorFlow fills in the largest value of its bit depth: 3, say, for 255.
        alpha = tf.where(tf.reduce_all(tf.equal(alpha, tf.round(2 ** tf.cast(depth, tf.float32)) - 1)), 255.0, alpha)
        darkest = tf.boolean_mask(tf.reduce_min(colours, 2), alpha[..., 0] > 127)
        ground = tf.where(tf.reduce_mean(darkest) >= NEARLY_WHITE, 0.0, 255.0)  # The mean of no pixels is NaN.
        return ground + (colours - ground) * alpha / 255

    return tf.cast(tf.round(tf.cond((depth == 16) & (colour_type == 0), deep_grey, on_a_ground)), tf.uint8)


def _numbers(header: tf.Tensor, starts: tf.Tensor, size: int, is_little_endian: tf.Tensor | bool) -> tf.Tensor:
    """The unsigned integers of `size` bytes at `starts`. A place past the end reads the last byte."""
    places = tf.minimum(starts[..., None] + tf.range(size, dtype=tf.int64), tf.size(header, tf.int64) - 1)
    weights = tf.constant([256**power for power in range(size)], tf.int64)
    return tf.reduce_sum(tf.gather(header, places) * tf.where(is_little_endian, weights, weights[::-1]), -1)


def _after(header: tf.Tensor, marker: bytes) -> tf.Tensor:
    """The place after the marker's first occurrence, or the header's last place if it has none."""
    last = tf.size(header, tf.int64) - 1
    matches = [tf.roll(header, -offset, 0) == byte for offset, byte in enumerate(marker)]
    places = tf.where(tf.reduce_all(matches, 0))[:, 0] + len(marker)
    return tf.reduce_min(tf.concat([places, [last]], 0))


def _orientation(header: tf.Tensor, is_jpeg: tf.Tensor) -> tf.Tensor:
    """EXIF data is a TIFF header, and a directory of entries of 12 bytes: a tag, a type, a count and a value."""
    start = tf.cond(is_jpeg, lambda: _after(header, b"Exif\0\0"), lambda: _after(header, b"eXIf"))
    is_little_endian = header[start] == ord("I")
    directory = start + _numbers(header, start + 4, 4, is_little_endian)
    entries = directory + 2 + 12 * tf.range(_numbers(header, directory, 2, is_little_endian))
    is_orientation = _numbers(header, entries, 2, is_little_endian) == ORIENTATION_TAG
    values = _numbers(header, tf.boolean_mask(entries, is_orientation) + 8, 2, is_little_endian)
    return tf.concat([values, [1]], 0)[0]


def _upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def is_among(*values: int) -> tf.Tensor:
        return tf.reduce_any(orientation == tf.constant(values, tf.int64))

    turned = tf.cond(is_among(5, 6, 7, 8), lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)
    flipped_axes = tf.where([is_among(3, 4, 7, 8), is_among(2, 3, 6, 7)])[:, 0]
    return tf.reverse(turned, flipped_axes)
