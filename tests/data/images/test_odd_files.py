"""Files that every viewer shows give the picture that it shows, in Pillow and inside a SavedModel's graph."""

import io
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageCms, ImageOps

from hierattn.data.datasets import scenes
from hierattn.data.images import in_graph
from hierattn.data.images.finding import search
from hierattn.data.images.pixels import load_image, pixel_count, shrink
from hierattn.system.errors import TooLarge, UserError

PICTURE = scenes.draw(0).crop((0, 0, 128, 96))
decode_picture = tf.function(in_graph.decode_picture, input_signature=[tf.TensorSpec([], tf.string)], autograph=False)


def encoded(image, kind, **options):
    image.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    "name", ["fades-in.gif", "colour-profile.png", "no-end-marker.jpg", "large-text-chunk.png", "bad-exif.png"]
)
def test_it_is_the_plain_picture(faults, name):
    ours, plain = (shrink(load_image(faults / "pixels" / file), 64).astype(float) for file in (name, "plain.png"))
    assert abs(ours - plain).mean() < (15 if name.endswith(".gif") else 3)  # The animation turns a little.


@pytest.mark.parametrize("name", ["twelve-bits-in-sixteen.tif", "float-reflectance.tif"])
def test_its_real_range_is_used(faults, name):
    plain = np.asarray(Image.open(faults / "pixels/plain.png").convert("L"), float)
    ours = load_image(faults / "pixels" / name)[..., 0]
    assert np.corrcoef(ours.ravel(), plain.ravel())[0, 1] > 0.999 and 0.9 < ours.std() / plain.std() < 1.5


def test_white_on_transparent_is_visible(faults):
    pixels = load_image(faults / "pixels/white-on-transparent.png")
    assert (pixels.min(), pixels.max()) == (0, 255)


def test_an_srgb_profile_or_a_damaged_one_changes_nothing():
    for profile in (ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"damaged"):
        np.testing.assert_array_equal(load_image(io.BytesIO(encoded(PICTURE, "PNG", icc_profile=profile))), PICTURE)


def test_half_a_jpeg_is_still_refused():
    content = encoded(PICTURE, "JPEG")
    with pytest.raises(UserError, match="truncated"):
        load_image(io.BytesIO(content[: len(content) * 3 // 4]))


def test_one_row_of_pixels_is_refused_by_name(faults):
    with pytest.raises(TooLarge, match=r"line\.png.*on a side"):
        load_image(faults / "one-row-of-pixels/line.png")


def test_raw_and_jpeg_xl_are_read_or_the_extra_is_named(faults, monkeypatch):
    images = search(faults / "raw-and-jxl").images
    assert len(images) == 3 and all(load_image(path).std() > 0 for path in images)
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(UserError, match=r"p2\.dng.*\[formats\]"):
        load_image(images[2])


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_both_loaders_turn_a_picture_as_pillow_does(kind):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<" if orientation % 2 else ">"
        exif[0x010F], exif[0x0112] = "A camera", orientation
        content = encoded(PICTURE, kind, exif=exif)
        expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        np.testing.assert_array_equal(load_image(io.BytesIO(content)), expected)
        np.testing.assert_array_equal(decode_picture(content)[0], expected)


def test_the_graph_sees_what_the_loader_sees(faults):
    names = ["white-on-transparent.png", "large-text-chunk.png", "bad-exif.png", "no-end-marker.jpg"]
    twelve_bits = Image.fromarray(np.asarray(PICTURE.convert("L")).astype(np.uint16) * 16)
    for content in [*((faults / "pixels" / name).read_bytes() for name in names), encoded(twelve_bits, "PNG")]:
        pixels, error = decode_picture(content)
        assert error == "", content[:16]
        np.testing.assert_array_equal(pixels, load_image(io.BytesIO(content)))


def test_the_graph_names_what_it_cannot_read(faults):
    jpeg = encoded(PICTURE, "JPEG")
    size = jpeg.index(b"\xff\xc0") + 5
    for content in (b"", b"not a picture", jpeg[: len(jpeg) // 2], encoded(PICTURE, "PNG")[:200]):
        assert decode_picture(content)[1] == in_graph.UNREADABLE
    for content in (
        (faults / "one-row-of-pixels/line.png").read_bytes(),
        jpeg[:size] + b"\x40\0\x40\0" + jpeg[size + 4 :],
    ):
        assert decode_picture(content)[1] == in_graph.TOO_LARGE


def test_a_raw_file_is_known_by_its_content_and_a_plain_tiff_is_not_taken_for_one(faults):
    upload = io.BytesIO((path := faults / "raw-and-jxl/p2.dng").read_bytes())
    assert pixel_count(upload) >= load_image(path).size // 3
    np.testing.assert_array_equal(load_image(upload), load_image(path))
    PICTURE.save(plain := io.BytesIO(), "TIFF")
    np.testing.assert_array_equal(load_image(plain), PICTURE)
