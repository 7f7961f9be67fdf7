"""ExifTool writes, and Exiv2 reads the result back."""

import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from hierattn import files
from hierattn.captions.exiftool import EMPTY_PACKET, MetadataError
from hierattn.captions.store import Caption, Change, Draft, State
from hierattn.captions.xmp_store import EmbeddedStore, XmpStore
from hierattn.config.schema import Data
from hierattn.datasets import scenes
from hierattn.datasets.sources import read_given
from hierattn.errors import UserError

pytestmark = pytest.mark.skipif(not (shutil.which("exiftool") and shutil.which("exiv2")), reason="needs both tools")
TEXT = '-o <b>"Zoë" &amp; 東京 $Make @x base64:AA 🙂'
DESCRIPTION, ALT_TEXT = "Xmp.dc.description", "Xmp.iptc.AltTextAccessibility"


def exiv2(path, *commands):
    if commands:
        subprocess.run(["exiv2", *(f"-M{command}" for command in commands), path], check=True)
    lines = subprocess.run(["exiv2", "-Pkv", path], capture_output=True, encoding="utf-8").stdout.splitlines()
    return {key: value.strip() for key, _, value in (line.partition(" ") for line in lines)}


def photo(path, number=0):
    scenes.draw(number).save(path)
    return path


def draft(store, image, text=TEXT):
    store.put(image, Draft("model", files.file_digest(image), {text: 0.5, "second best": 0.1}))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_embedding_changes_only_the_description_and_the_alt_text(suffix, tmp_path):
    image = photo(tmp_path / f"-a b{suffix}")
    before = exiv2(image, "set Exif.Image.Artist Someone", "set Xmp.xmp.Rating 4", "set Xmp.dc.subject sea")
    pixels, store = np.array(Image.open(image)), EmbeddedStore()
    draft(store, image)
    after = exiv2(image)
    changed = {key for key in before | after if before.get(key) != after.get(key)}
    offsets = {"Exif.Image.XMLPacket", "Exif.Image.StripOffsets"}  # A TIFF keeps its XMP among its tags.
    assert changed - offsets == {DESCRIPTION, ALT_TEXT}
    assert after[DESCRIPTION] == after[ALT_TEXT] == f'lang="x-default" {TEXT}'
    np.testing.assert_array_equal(Image.open(image), pixels)
    assert EmbeddedStore().state(image, files.file_digest(image)) is State.DRAFT


def test_a_sidecar_leaves_the_photograph_alone_and_keeps_what_it_held(tmp_path):
    new, old = photo(tmp_path / "new.jpg"), photo(tmp_path / "old.jpg", 1)
    store, content = XmpStore([new, old]), new.read_bytes()
    draft(store, new)
    assert exiv2(tmp_path / "new.jpg.xmp")[DESCRIPTION] == f'lang="x-default" {TEXT}' and new.read_bytes() == content
    (sidecar := tmp_path / "old.xmp").write_bytes(EMPTY_PACKET)
    exiv2(sidecar, "set Xmp.xmp.Rating 5", f"set {ALT_TEXT} lang=x-default My own alt text")
    draft(XmpStore(), old, "a draft")
    found = exiv2(sidecar)
    assert "a draft" in found[DESCRIPTION] and "My own" in found[ALT_TEXT] and found["Xmp.xmp.Rating"] == "5"


@pytest.mark.parametrize("kind", [XmpStore, EmbeddedStore])
def test_a_persons_description_is_kept_and_only_theirs_is_trained_on(kind, tmp_path):
    theirs, drafted, edited = (photo(tmp_path / f"{number}.jpg", number) for number in range(3))
    exiv2(theirs, f"set {DESCRIPTION} lang=x-default Our dog", f"set {DESCRIPTION} lang=de Unser Hund")
    for image in (theirs, drafted, edited):
        draft(kind(), image, "a draft")
    exiv2(edited if kind is EmbeddedStore else f"{edited}.xmp", f"set {DESCRIPTION} lang=x-default Our cat")
    photos = read_given(Data(root=str(tmp_path))).splits["train"]
    assert {x.id: x.captions for x in photos} == {"0.jpg": ("Our dog",), "2.jpg": ("Our cat",)}
    assert kind().change([Change(theirs, None, Caption("Unseen", False))]) == []
    assert kind().change([Change(theirs, Caption("Our dog", False), Caption("Our old dog", False))])
    assert kind().captions(theirs)[0].text == "Our old dog" and "Unser Hund" in exiv2(theirs)[DESCRIPTION]


def test_what_cannot_be_written_is_left_as_it_was(tmp_path, monkeypatch):
    gif, cut, beside = photo(tmp_path / "a.gif"), photo(tmp_path / "b.jpg"), photo(tmp_path / "c.jpg")
    cut.write_bytes(cut.read_bytes()[:900])
    (tmp_path / "c.xmp").write_text("<x:xmpmeta")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for store, image in ((EmbeddedStore(), gif), (EmbeddedStore(), cut), (XmpStore(), beside)):
        with pytest.raises(MetadataError, match=image.stem):
            draft(store, image)
    assert {path: path.read_bytes() for path in tmp_path.glob("[!.]*")} == before
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="needs ExifTool"):
        XmpStore()
