import numpy as np
import pytest
from PIL import Image

from hierattn.data.datasets import scenes
from hierattn.data.images.finding import search
from hierattn.data.images.pixels import load_image
from hierattn.system.errors import UserError

PICTURE = scenes.draw(0).crop((0, 0, 128, 96))
GREY = PICTURE.convert("L")


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    PICTURE.transpose(Image.Transpose.ROTATE_90).save(path, "PNG", exif=exif)


@pytest.mark.parametrize(
    ("write", "plain"),
    [
        (lambda path: PICTURE.save(path, "PNG"), PICTURE),
        (lambda path: PICTURE.save(path, "WEBP", lossless=True), PICTURE),
        (lambda path: PICTURE.convert("RGBA").save(path, "PNG"), PICTURE),
        (lambda path: PICTURE.convert("CMYK").save(path, "TIFF"), PICTURE),
        (lambda path: PICTURE.quantize().save(path, "PNG"), PICTURE.quantize()),
        (lambda path: GREY.save(path, "PNG"), GREY),
        (lambda path: Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257).save(path, "PNG"), GREY),
        (lambda path: Image.new("RGBA", (4, 3), (9, 9, 9, 0)).save(path, "PNG"), Image.new("RGB", (4, 3), "white")),
        (rotated, PICTURE),
    ],
)
def test_every_kind_loads_as_the_plain_picture(tmp_path, write, plain):
    write(tmp_path / "picture.jpg")
    np.testing.assert_array_equal(load_image(tmp_path / "picture.jpg"), plain.convert("RGB"))


def test_arrays():
    pixels = np.asarray(PICTURE)
    for array in (pixels, pixels / 255, pixels.astype(np.int64)):
        np.testing.assert_array_equal(load_image(array), pixels)
    for array in (pixels.astype(np.float32), pixels.transpose(2, 0, 1), np.zeros((0, 4, 3), np.uint8)):
        with pytest.raises(UserError):
            load_image(array)


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    (tmp_path / "huge.ppm").write_bytes(f"P6 {side} {side} 255\n".encode())
    with pytest.raises(UserError, match="limit of 120,000,000 pixels"):
        load_image(tmp_path / "huge.ppm")


def test_folders_are_searched_in_any_letter_case(tmp_path):
    names = ["a.JPEG", "b.TiFf", "sub/c.WebP"]
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    for name in [*names, "._a.jpg", "notes.txt", "paper.pdf"]:
        (tmp_path / name).touch()
    assert search(tmp_path).images == [tmp_path / name for name in names]
