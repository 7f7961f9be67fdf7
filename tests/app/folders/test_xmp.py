"""ExifTool writes, and Exiv2 reads the result back."""

import os
import shutil
import signal
import subprocess
import threading

import numpy as np
import pytest
from PIL import Image
from stores import caption, drafted, trained_on

from hierattn.app.folders.descriptions import exiftool
from hierattn.app.folders.descriptions import reading as metadata_reading
from hierattn.app.folders.descriptions.camera_texts import is_from_camera
from hierattn.app.folders.descriptions.exiftool import MetadataError
from hierattn.app.folders.descriptions.metadata import Metadata
from hierattn.app.folders.descriptions.writing import EMPTY_PACKET
from hierattn.app.folders.stores.base import Caption, Change, Draft, State
from hierattn.app.folders.stores.xmp_store import EmbeddedStore, XmpStore
from hierattn.data.datasets import scenes
from hierattn.data.images.identity import picture_digest
from hierattn.system.errors import UserError

pytestmark = pytest.mark.skipif(not (shutil.which("exiftool") and shutil.which("exiv2")), reason="needs both tools")
TEXT = '-o <b>"Zoë" &amp; 東京 $Make @x base64:AA 🙂'
DESCRIPTION, ALT_TEXT, MARK = "Xmp.dc.description", "Xmp.iptc.AltTextAccessibility", "Xmp.hierattn.DraftedBy"
BOTH = pytest.mark.parametrize("kind", ["xmp", "embed"])
MILL = "The only print left from the old mill."


def exiv2(path, *commands):
    if commands:
        subprocess.run(["exiv2", *(f"-M{command}" for command in commands), path], check=True)
    output = subprocess.run(["exiv2", "-Pkv", path], capture_output=True, encoding="utf-8", errors="replace").stdout
    return {key: value.strip() for key, _, value in (line.partition(" ") for line in output.splitlines())}


def tag(path, *assignments):
    subprocess.run(["exiftool", "-q", "-overwrite_original", *assignments, path], check=True)


def photo(path, number=0):
    scenes.draw(number).save(path)
    return path


def draft(store, image, text=TEXT):
    return store.put(image, Draft("model", picture_digest(image), {text: 0.5, "second best": 0.1}))


def correct(store, image, text):
    assert store.change([Change(image, store.captions(image)[0], Caption(text, False) if text else None)])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.fixture
def copy(faults, tmp_path):
    return lambda name: shutil.copytree(faults / name, tmp_path / name)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_embedding_changes_only_the_description_the_alt_text_and_the_mark(suffix, tmp_path):
    image = photo(tmp_path / f"-a\nb{suffix}")
    before = exiv2(image, "set Exif.Image.Artist Someone", "set Xmp.xmp.Rating 4", "set Xmp.dc.subject sea")
    pixels, picture = np.array(Image.open(image)), picture_digest(image)
    assert draft(EmbeddedStore(), image)
    after = exiv2(image)
    changed = {key for key in before | after if before.get(key) != after.get(key)}
    offsets = {"Exif.Image.XMLPacket", "Exif.Image.StripOffsets"}  # A TIFF keeps its XMP among its tags.
    assert changed - offsets == {DESCRIPTION, ALT_TEXT, MARK}
    assert after[DESCRIPTION] == after[ALT_TEXT] == f'lang="x-default" {TEXT}'
    np.testing.assert_array_equal(Image.open(image), pixels)
    assert EmbeddedStore().state(image) is State.DRAFT and picture_digest(image) == picture


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".heic", ".avif"])
def test_a_photograph_without_metadata_takes_a_draft_and_stays_the_same_picture(suffix, tmp_path):
    image, other = photo(tmp_path / f"a{suffix}"), photo(tmp_path / f"b{suffix}", 1)
    picture = picture_digest(image)
    assert draft(EmbeddedStore(), image) and EmbeddedStore().captions(image)[0].text == TEXT
    tag(image, "-Rating=3", "-EXIF:Artist=Someone")
    assert picture == picture_digest(image) != picture_digest(other) and EmbeddedStore().state(image) is State.DRAFT


def test_a_sidecar_leaves_the_photograph_alone_and_keeps_what_it_held(tmp_path):
    new, old = photo(tmp_path / "new.jpg"), photo(tmp_path / "old.jpg", 1)
    store, content = XmpStore([new, old]), new.read_bytes()
    draft(store, new)
    assert exiv2(tmp_path / "new.jpg.xmp")[DESCRIPTION] == f'lang="x-default" {TEXT}' and new.read_bytes() == content
    (sidecar := tmp_path / "old.xmp").write_bytes(EMPTY_PACKET)
    exiv2(sidecar, "set Xmp.xmp.Rating 5")
    draft(XmpStore(), old, "a draft")
    assert "a draft" in exiv2(sidecar)[DESCRIPTION] and exiv2(sidecar)["Xmp.xmp.Rating"] == "5"


@pytest.mark.parametrize("kind", [XmpStore, EmbeddedStore])
def test_a_persons_description_is_kept_and_only_theirs_is_trained_on(kind, tmp_path):
    theirs, drafted, edited = (photo(tmp_path / f"{number}.jpg", number) for number in range(3))
    exiv2(theirs, f"set {DESCRIPTION} lang=x-default Our dog", f"set {DESCRIPTION} lang=de Unser Hund")
    assert [draft(kind(), image, "a draft") for image in (theirs, drafted, edited)] == [False, True, True]
    exiv2(edited if kind is EmbeddedStore else f"{edited}.xmp", f"set {DESCRIPTION} lang=x-default Our cat")
    assert trained_on(tmp_path) == {"0.jpg": ["Our dog"], "2.jpg": ["Our cat"]}
    assert kind().change([Change(theirs, None, Caption("Unseen", False))]) == []
    correct(kind(), theirs, "Our old dog")
    assert kind().captions(theirs)[0].text == "Our old dog" and "Unser Hund" in exiv2(theirs)[DESCRIPTION]


@BOTH
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("png-raw-profile", MILL),
        ("png-xmp-after-pixels", MILL),
        ("jpeg-extended-xmp", MILL),
        ("iptc-latin1", "A disc in the café – at night."),
        ("exif-description", "A red disc on a white card."),
        ("sidecar-tiff-description", "A red disc on a white card."),
    ],
)
def test_a_description_in_any_usual_place_is_learnt_and_keeps_drafts_out(copy, name, text, kind):
    folder = copy(name)
    before = contents(folder)
    assert drafted(caption(folder, kind)) == [] and contents(folder) == before
    found = trained_on(folder)
    assert next(found[name] for name in found if name.startswith("p0")) == [text]


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".heic"])
@pytest.mark.parametrize(
    "field", ["EXIF:ImageDescription", "EXIF:XPComment", "XMP-dc:Description-de", "XMP-iptcCore:AltTextAccessibility"]
)
def test_each_field_is_read_in_each_format(field, suffix, tmp_path):
    image = photo(tmp_path / f"a{suffix}")
    exiftool.write_tags(image, {field: "Zoë in 東京"})
    assert XmpStore().state(image) is State.PERSONS and trained_on(tmp_path) == {image.name: ["Zoë in 東京"]}


@pytest.mark.skipif(not shutil.which("mogrify"), reason="needs ImageMagick")
@pytest.mark.parametrize("field", ["EXIF:ImageDescription", "IPTC:Caption-Abstract", "XMP-dc:Description"])
def test_a_png_that_imagemagick_has_converted_is_read_and_corrected(field, tmp_path):
    tag(source := photo(tmp_path / "a.jpg"), f"-{field}=A café")
    subprocess.run(["mogrify", "-format", "png", source], check=True)
    image = tmp_path / "a.png"
    source.unlink()
    assert trained_on(tmp_path) == {"a.png": ["A café"]}
    correct(EmbeddedStore(), image, "A bar")
    assert [x.text for x in EmbeddedStore().captions(image)] == ["A bar"]


@BOTH
def test_exiftool_is_asked_before_a_write_whatever_our_reader_found(copy, kind, monkeypatch):
    folder = copy("iptc-latin1")
    monkeypatch.setattr(metadata_reading, "_read_with_pillow", lambda *_: True)
    assert metadata_reading.read_metadata(folder / "p0.jpg") == Metadata()
    before = contents(folder)
    assert len(drafted(caption(folder, kind))) == 8 and contents(folder) == before


@pytest.mark.parametrize("suffix", [".cr3", ".raf", ".rw2"])
def test_xmp_inside_a_raw_file_keeps_a_draft_out(suffix, tmp_path, faults):
    packet = (faults / "raw-and-jpeg/p0.nef.xmp").read_bytes()
    (tmp_path / f"a{suffix}").write_bytes(b"\1" * 5000 + packet + b"\1" * 5000)  # It stands for a camera's file.
    assert drafted(caption(tmp_path, "xmp")) == []


def test_only_the_photographs_own_description_counts(tmp_path):
    tag(photo(tmp_path / "a.jpg"), "-XMP-xmpMM:Pantry={InstanceID=1,XMP-dc:Description=Of a layer}")
    shutil.copy(tmp_path / "a.jpg", tmp_path / "b.jpg")
    tag(tmp_path / "b.jpg", "-XMP-dc:Description-en=Its own")
    assert trained_on(tmp_path) == {"b.jpg": ["Its own"]}


def test_a_cameras_name_is_no_caption_and_a_text_that_resembles_one_is(copy):
    folder = copy("camera-junk")
    assert sorted(trained_on(folder)) == ["p4.jpg", "p5.jpg", "p6.jpg", "p7.jpg"]
    assert drafted(caption(folder, "embed")) == ["p0.jpg", "p1.jpg", "p2.jpg", "p3.jpg"]
    assert all(map(is_from_camera, ["VLUU L100, M100  / Samsung L100, M100", "DCIM\\100GOPRO\\GOPR0042.JPG"]))
    lookalikes = ["WASHINGTON DSC", "MY FIRST DIGITAL CAMERA", "Samsung S9", "<Samsung shop>", "DCIM/ is a folder"]
    assert not any(map(is_from_camera, lookalikes))


@BOTH
def test_a_description_that_was_deleted_in_the_sidecar_stays_deleted(copy, kind):
    folder = copy("cleared-in-sidecar")
    before = (folder / "p0.jpg").read_bytes()
    assert sorted(trained_on(folder)) == [f"p{number}.jpg" for number in range(1, 6)]
    assert drafted(caption(folder, kind)) == (["p0.jpg"] if kind == "xmp" else [])
    assert "p0.jpg" not in trained_on(folder) and (folder / "p0.jpg").read_bytes() == before
    assert drafted(caption(folder, kind)) == []


def test_a_raw_file_and_its_jpeg_share_their_description(copy):
    folder = copy("raw-and-jpeg")
    assert len(trained_on(folder)) == 6 and drafted(caption(folder, "xmp")) == []
    for name in ("p0.nef.xmp", "p2.xmp"):
        (folder / name).unlink()
    assert drafted(caption(folder, "xmp")) == ["p0.jpg", "p2.jpg"] and len(trained_on(folder)) == 4
    assert all("A draft." in exiv2(folder / name)[DESCRIPTION] for name in ("p0.xmp", "p0.jpg.xmp"))
    exiv2(folder / "p0.xmp", f"set {DESCRIPTION} lang=x-default From Lightroom")
    assert trained_on(folder)["p0.jpg"] == ["From Lightroom"]


@pytest.mark.parametrize("text", ["A red disc.", "赤い円", ""])
def test_every_field_that_held_a_text_follows_its_change(copy, text):
    image, old = copy("review-stale-iptc") / "p0.jpg", "A green square, wrongly."
    tag(image, f"-XMP-dc:Description-en-US={old}", f"-UserComment={old}", "-IPTC:Keywords=sea", "-IPTCDigest=new")
    correct(EmbeddedStore(), image, text)
    assert old.encode() not in image.read_bytes() and exiv2(image)["Iptc.Application2.Keywords"] == "sea"
    assert [x.text for x in EmbeddedStore().captions(image)] == ([text] if text else [])
    command = ["exiftool", "-s3", "-use", "MWG", "-MWG:Description", "-Warning", image]
    assert subprocess.run(command, capture_output=True, encoding="utf-8").stdout.strip() == text


def test_a_change_in_one_place_is_not_hidden_by_the_other(tmp_path):
    image = photo(tmp_path / "a.jpg")
    tag(image, "-XMP-dc:Description=Inside")
    correct(XmpStore(), image, "")
    assert XmpStore().captions(image) == [] and "Inside" in exiv2(image)[DESCRIPTION]
    assert XmpStore().change([Change(image, None, Caption("Beside", False))])
    correct(EmbeddedStore(), image, "Corrected")
    assert trained_on(tmp_path) == {"a.jpg": ["Corrected"]} and "Inside" in exiv2(image)[DESCRIPTION]


def test_iptc_wins_where_its_digest_shows_that_it_was_changed_last(copy):
    image = copy("review-stale-iptc") / "p0.jpg"
    tag(image, "-IPTCDigest=new")
    tag(image, "-IPTC:Caption-Abstract=From an old program")
    assert trained_on(image.parent) == {"p0.jpg": ["From an old program"]}


@BOTH
def test_a_draft_that_is_rated_renamed_and_copied_alone_is_still_a_draft(kind, tmp_path):
    (here := tmp_path / "here").mkdir()
    (there := tmp_path / "there").mkdir()
    photo(here / "a.jpg")
    caption(here, kind)
    for path in here.glob("[!.]*"):
        exiv2(path, "set Xmp.xmp.Rating 3")
        shutil.copy(path, there / path.name.replace("a.", "b."))
    assert trained_on(there) == {} and trained_on(there, "data.drafts=true") == {"b.jpg": ["A draft."]}
    assert drafted(caption(there, kind)) == []


def test_a_draft_that_a_photo_manager_copies_without_its_mark_is_a_draft_until_it_is_accepted(tmp_path):
    image = photo(tmp_path / "a.jpg")
    caption(tmp_path, "embed")
    (tmp_path / "a.jpg.xmp").write_bytes(EMPTY_PACKET)
    exiv2(tmp_path / "a.jpg.xmp", f"set {DESCRIPTION} lang=x-default A draft.")
    assert trained_on(tmp_path) == {}
    correct(XmpStore(), image, "A draft.")
    assert trained_on(tmp_path) == {"a.jpg": ["A draft."]}


def test_embedding_keeps_the_files_date_attributes_and_owner(tmp_path):
    image = photo(tmp_path / "a.jpg")
    os.utime(image, (1e9, 1e9))
    os.setxattr(image, "user.tag", b"red")
    owner = (1234, 1234) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(image, *owner)
    assert draft(EmbeddedStore(), image)
    status = image.stat()
    assert (status.st_mtime, (status.st_uid, status.st_gid), os.getxattr(image, "user.tag")) == (1e9, owner, b"red")


def test_a_motion_photo_keeps_its_clip_or_is_skipped(copy, tmp_path):
    folder = copy("heic-motion-photo")
    before = contents(folder)
    with pytest.raises(MetadataError, match="clip.*--xmp"):
        caption(folder, "embed")
    assert contents(folder) == before
    image, clip = photo(tmp_path / "a.jpg"), b"\0\0\0\x18ftypmp42" + bytes(range(256))
    image.write_bytes(image.read_bytes() + clip)
    assert draft(EmbeddedStore(), image) and image.read_bytes().endswith(clip)


def test_a_write_that_would_change_another_tag_is_refused(tmp_path, monkeypatch):
    image, write = photo(tmp_path / "a.jpg"), exiftool.write_tags
    tag(image, "-EXIF:Artist=Someone")
    before = image.read_bytes()
    monkeypatch.setattr(exiftool, "write_tags", lambda path, values: write(path, {**values, "EXIF:Artist": None}))
    with pytest.raises(MetadataError, match="would also change IFD0:Artist"):
        draft(EmbeddedStore(), image)
    assert image.read_bytes() == before


def test_one_process_serves_every_thread_and_is_started_again_if_it_dies(tmp_path):
    images = [photo(tmp_path / f"{number}.jpg", number) for number in range(3)]
    exiftool._process._stop()
    (thread := threading.Thread(target=draft, args=(XmpStore(), images[0]))).start()
    thread.join()
    process = exiftool._process._tool._process
    assert draft(XmpStore(), images[1]) and exiftool._process._tool._process is process
    process.send_signal(signal.SIGSTOP)
    threading.Timer(0.3, process.kill).start()
    with pytest.raises(MetadataError, match="did not finish"):
        exiftool.read_tags(images[2])
    assert draft(XmpStore(), images[2])


def test_what_cannot_be_written_is_left_as_it_was(tmp_path, monkeypatch):
    gif, cut, beside = photo(tmp_path / "a.gif"), photo(tmp_path / "b.jpg"), photo(tmp_path / "c.jpg")
    cut.write_bytes(cut.read_bytes()[:900])
    (tmp_path / "c.xmp").write_text("<x:xmpmeta")
    before = contents(tmp_path)
    for store, image in ((EmbeddedStore(), gif), (EmbeddedStore(), cut), (XmpStore(), beside)):
        with pytest.raises(MetadataError, match=image.stem):
            draft(store, image)
    assert contents(tmp_path) == before
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="needs ExifTool"):
        XmpStore()
