"""`review`'s server, and what it leaves on disk."""

import csv
import json
import re
import shutil
import signal

import pytest
from commands import load_config, refusal, start
from reviewing import ask, pretend_to_learn, reviewing, wait_until, write_photographs
from stores import caption, drafted, open_store

from hierattn.app.folders.stores.base import Caption, Change
from hierattn.app.folders.stores.csv_store import CsvStore
from hierattn.app.folders.stores.sidecar_store import SidecarStore
from hierattn.app.folders.stores.xmp_store import XmpStore
from hierattn.app.review import time_left
from hierattn.app.review.collection import Collection
from hierattn.app.review.drafting import Drafter
from hierattn.app.review.journal import Journal
from hierattn.app.review.model_process import ModelChoice
from hierattn.app.review.time_left import estimate
from hierattn.config.schema import Data
from hierattn.data.datasets import scenes
from hierattn.data.datasets.sources import read_given
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.runs.run import Run

STORES = {"csv": lambda folder: CsvStore(folder / "captions.csv"), "sidecars": lambda folder: SidecarStore()}
BOTH = pytest.mark.parametrize("kind", STORES)


@pytest.fixture
def folder(tmp_path):
    return write_photographs(tmp_path / "photos")


def trained_on(folder):
    return {x.id: x.captions for x in read_given(Data(root=str(folder))).splits["train"]}


@BOTH
def test_drafts_come_least_confident_first_and_only_reviewed_ones_are_trained_on(folder, kind):
    with reviewing(folder, STORES[kind](folder)) as review:
        listed = ask(review.port, "/api/images", show="todo")[1]["items"]
        assert [x["name"] for x in listed] == ["3.png", "2.png", "1.png", "0.png"]
        review.save("3.png", listed[0]["text"])
        review.save("2.png", '=A "cat", <b>東京</b>')
        ask(review.port, "/api/skip", {"id": listed[2]["id"]})
        # The server is still running, so this is what a kill would leave.
        assert trained_on(folder) == {"3.png": ("A dog by first in 3",), "2.png": ('=A "cat", <b>東京</b>',)}
    with reviewing(folder) as review:
        found = [(x["name"], x["status"], x["confidence"]) for x in ask(review.port, "/api/images")[1]["items"]]
    assert found[:3] == [("0.png", "draft", 0.9), ("2.png", "edited", None), ("3.png", "accepted", None)]
    assert found[3] == ("1.png", "draft", 0.89)  # It was skipped.


@BOTH
def test_undo_brings_back_a_draft_as_a_draft(folder, kind):
    with reviewing(folder, STORES[kind](folder)) as review:
        before = review.item("1.png")
        numbers = [review.save("1.png", text)["undo"] for text in ("First try", "", "Last try")]
        for number, text in zip(numbers[::-1], ("", "First try", before["text"]), strict=True):
            assert ask(review.port, "/api/undo", {"number": number})[1]["first"]["text"] == text
        assert review.item("1.png") == before and STORES[kind](folder).captions(folder / "1.png")[0].is_draft


@BOTH
def test_another_tab_or_program_never_loses_text_silently(folder, kind):
    with reviewing(folder, STORES[kind](folder)) as review:
        draft, mine = review.item("0.png")["text"], review.save("0.png", "From one tab")
        late = review.save("0.png", "From another tab", seen=draft)
        assert late["undo"] is None and late["item"]["text"] == "From one tab"
        theirs = Change(folder / "0.png", Caption("From one tab", False), Caption("From an editor", False))
        assert STORES[kind](folder).change([theirs])
        assert review.save("0.png", "Unaware", seen="From one tab")["item"]["text"] == "From an editor"
        assert ask(review.port, "/api/undo", {"number": mine["undo"]})[1]["refused"] == 1
        assert review.item("0.png")["lost"] == "From one tab"
        assert review.save("0.png", "From an editor")["item"]["lost"] is None


def test_a_spreadsheet_that_saves_an_old_copy_is_noticed(folder):
    (table := folder / "mine.csv").write_text("file;note;caption\r\n0.png;keep;One\r\n0.png;;Two\r\n", newline="")
    with reviewing(folder) as review:
        old_copy = table.read_bytes()
        review.save("0.png", "One; better")
        review.save("1.png", "Hard work")
        assert table.read_bytes().startswith(
            b'file;note;caption;drafted_by\r\n0.png;keep;"One; better";\r\n0.png;;Two\r\n'
        )
        table.write_bytes(old_copy)
        wait_until(lambda: ask(review.port, "/api/status")[1]["counts"]["lost"] == 2)
        assert review.item("1.png")["lost"] == "Hard work" and review.item("0.png")["others"] == ["Two"]


@BOTH
def test_replace_in_all_shows_what_it_will_do_and_can_be_undone(folder, kind):
    with reviewing(folder, STORES[kind](folder)) as review:
        review.save("0.png", "Dog and hotdog")
        asked = {"find": "dog", "replacement": r"cat \1"}
        preview = ask(review.port, "/api/preview", asked)[1]
        assert preview["count"] == 4 and preview["examples"][0]["pieces"][1] == ["Dog", r"Cat \1"]
        done = ask(review.port, "/api/replace", {"ticket": preview["ticket"]})[1]
        assert ask(review.port, "/api/replace", {"ticket": preview["ticket"]})[0] == 400
        assert done["count"] == 4 and trained_on(folder) == {"0.png": (r"Cat \1 and hotdog",)}
        assert ask(review.port, "/api/images", search="CAT", show="draft")[1]["total"] == 3
        ask(review.port, "/api/undo", {"number": done["undo"]})
        assert ask(review.port, "/api/images", search="dog")[1]["total"] == 4


def test_only_its_user_gets_in_and_nothing_outside_is_served(folder, tmp_path):
    scenes.draw(9).save(tmp_path / "9.png")
    (tmp_path / "secret.txt").write_text("not for the page")
    (folder / "9.png").symlink_to(tmp_path / "9.png")
    (folder / "1.txt").symlink_to(tmp_path / "secret.txt")
    with reviewing(folder) as review:
        port, image = review.port, review.item("0.png")["id"]
        for path in ("/", "/api/images", "/api/picture"):
            assert ask(port, path, id=image)[0] == 200
            for wrong in ({"token": ""}, {"token": "é"}, {"headers": {"Host": "example.com"}},
                          {"headers": {"Origin": "http://localhost:1"}}, {"headers": {"Origin": "null"}}):  # fmt: skip
                assert ask(port, path, id=image, **wrong)[0] == 403
        assert [x["name"] for x in ask(port, "/api/images", order="name")[1]["items"]] == ["0.png", "2.png", "3.png"]
        assert "1.png, 9.png" in ask(port, "/api/status")[1]["notices"][0]
        assert ask(port, "/api/picture", id="../9.png")[0] == 410
        assert ask(port, "/api/save", {"id": image, "seen": "", "text": "a" * 20_000})[0] == 400
        (folder / "0.png").unlink()
        (folder / "0.png").symlink_to(tmp_path / "9.png")
        assert ask(port, "/api/picture", id=image)[0] == 410


def test_exported_tables_keep_text_as_text_and_drafts_as_drafts(folder):
    with reviewing(folder, SidecarStore()) as review:
        review.save("0.png", "=SUM(A1)")
        tables = {k: ask(review.port, "/api/table", kind=k, drafts=True)[1]["text"] for k in ("csv", "jsonl")}
    assert list(csv.reader(tables["csv"].splitlines()))[1] == ["0.png", "'=SUM(A1)", ""]
    for kind, text in tables.items():
        (copy := write_photographs(folder.with_name(kind)) / f"captions.{kind}").write_text(text, encoding="utf-8")
        assert text.count("\n") >= 4 and trained_on(copy.parent) == {"0.png": ("=SUM(A1)",)}


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
def test_descriptions_are_taken_from_xmp_and_exported_to_it(folder):
    def describe(name, text):
        assert XmpStore().change([Change(folder / name, None, Caption(text, False))])

    describe("0.png", "From Lightroom")
    with reviewing(folder) as review:
        assert (review.item("0.png")["status"], review.item("0.png")["text"]) == ("yours", "From Lightroom")
        for name in ("0.png", "1.png", "2.png"):
            review.save(name, "Mine")
        describe("2.png", "Never seen here")
        ask(review.port, "/api/export", {"kind": "xmp"})
        wait_until(lambda: "2 of 3 captions" in ask(review.port, "/api/status")[1]["export"]["text"])
    found = [[x.text for x in XmpStore().captions(folder / f"{number}.png")] for number in range(4)]
    assert found == [["Mine"], ["Mine"], ["Never seen here"], []]


@BOTH
def test_search_and_replace_reach_later_captions_and_only_what_the_preview_showed(folder, kind):
    def stored():
        return {path.name: [x.text for x in STORES[kind](folder).captions(path)] for path in folder.glob("*.png")}

    if kind == "csv":
        (folder / "captions.csv").write_text("image,caption\n0.png,A mill\n0.png,A dog at the Café\n", encoding="utf-8")
    else:
        (folder / "0.png.txt").write_text("A mill")
        (folder / "0.txt").write_text("A dog at the Café", encoding="utf-8")
    with reviewing(folder, STORES[kind](folder)) as review:
        assert ask(review.port, "/api/images", search="cafe")[1]["total"] == 1
        assert ask(review.port, "/api/images", search="cafe", show="draft")[1]["hidden"] == 1
        review.save("1.png", "A cat")
        preview = ask(review.port, "/api/preview", {"find": "dog", "replacement": "fox"})[1]
        review.save("1.png", "A dog that came later")
        review.save("2.png", "A dog, corrected since")
        done = ask(review.port, "/api/replace", {"ticket": preview["ticket"]})[1]
        assert (preview["count"], done["count"], done["left"]) == (3, 2, 1)
        found = stored()
        assert "A fox at the Café" in found["0.png"] and "dog" in found["1.png"][0] and "dog" in found["2.png"][0]
        redo = ask(review.port, "/api/undo", {"number": done["undo"]})[1]["redo"]
        assert sorted(stored()["0.png"]) == ["A dog at the Café", "A mill"]
        assert ask(review.port, "/api/undo", {"number": redo})[1]["refused"] == 0 and stored() == found


@pytest.mark.parametrize(
    ("row", "notice"),
    [("0.png,A dog, running", "cut off before “running”"), ("0.png,A, b, c, d, e", "double quotes around")],
)
def test_a_comma_that_was_typed_into_the_table_gets_a_notice(folder, row, notice):
    with reviewing(folder) as review:
        whole = (table := folder / "captions.csv").read_text("utf-8")
        table.write_text(re.sub(r"(?m)^0\.png.*", row, whole), "utf-8")
        wait_until(lambda: notice in "".join(ask(review.port, "/api/status")[1]["notices"]))
        table.write_text(whole, "utf-8")
        wait_until(lambda: not ask(review.port, "/api/status")[1]["notices"])


def test_captions_from_another_tool_are_checked_and_stay_to_review_until_read(folder):
    (folder / "captions.csv").write_text("image,caption\n0.png,A dog\n1.png,A bus\n2.png,🙂 A cat on a mat\n3.png,Hund")
    with reviewing(folder) as review:
        wait_until(lambda: len(review.collection.journal.checks) == 4)
        first, *others = ask(review.port, "/api/images", show="todo")[1]["items"]
        assert first["parts"] == [["🙂 A ", False], ["cat", True], [" on a mat", False]]
        assert first["mended"][0]["text"] == "🙂 An otter on a mat" and others[-1]["confidence"] is None
        before = (folder / "captions.csv").read_bytes()
        assert review.save("0.png", "A dog")["item"]["status"] == "accepted"
        assert (folder / "captions.csv").read_bytes() == before
    with reviewing(folder) as review:
        assert [x["name"] for x in ask(review.port, "/api/images", show="todo")[1]["items"]] == [
            "2.png",
            "1.png",
            "3.png",
        ]


def test_a_correction_is_offered_at_once_and_copying_drafts_only_where_it_has_been_right(tmp_path):
    with reviewing(write_photographs(tmp_path / "photos", 23)) as review:
        review.save("0.png", "The old mill")
        burst = review.item("20.png")["id"]
        (similar,) = wait_until(lambda: ask(review.port, "/api/beside", id=burst)[1]["similar"])
        assert similar == {"text": "The old mill", "name": "0.png", "is_alike": True}
        assert not ask(review.port, "/api/beside", id=review.item("5.png")["id"])[1]["similar"][0]["is_alike"]
        for name, text in (("10.png", "The old mill"), ("1.png", "A red barn"), ("11.png", "A red barn")):
            assert not review.item("20.png")["is_copy"]
            review.save(name, text)
        wait_until(
            lambda: [review.item(name)["text"] for name in ("20.png", "21.png")] == ["The old mill", "A red barn"]
        )
        assert review.item("20.png")["status"] == "draft" and review.item("22.png")["text"] == "A dog by first in 22"
        review.save("10.png", "Nothing like it")
        wait_until(lambda: review.item("21.png")["text"] == "A dog by first in 21")


def test_the_person_decides_about_a_learnt_model_and_can_go_back(folder, monkeypatch):
    def texts(review):
        return [review.item(f"{number}.png")["text"] for number in range(3)]

    def decide(decision, name):
        return ask(review.port, "/api/decide", {"decision": decision, "name": name})[0]

    with reviewing(folder) as review:
        review.save("0.png", "Mine")
        review.save("1.png", "")
        assert "needs 20 reviewed captions" in ask(review.port, "/api/learn", {})[1]["detail"]
        pretend_to_learn(monkeypatch)
        ask(review.port, "/api/learn", {})
        wait_until(lambda: ask(review.port, "/api/status")[1]["undecided"])
        (learnt,) = ask(review.port, "/api/models")[1]["rounds"]
        assert json.loads((folder / ".hierattn/round-1/captions.json").read_text()) == [
            {"image": "0.png", "caption": "Mine"}
        ]
        assert [(x["old"], x["new"]) for x in learnt["report"]["examples"]][0] == (
            "A dog by first in 2",
            "A dog by round-1 in 2",
        )
        assert (
            texts(review)[2] == "A dog by first in 2"
            and decide("use", "../..") == 400
            and decide("use", "round-1") == 200
        )
        wait_until(lambda: texts(review) == ["Mine", "", "A dog by round-1 in 2"])
        assert decide("delete", "round-1") == 400
    for model, in_use in (("first", "round-1"), ("other", "other"), ("", "round-1")):
        with reviewing(folder, model=model) as review:
            assert ask(review.port, "/api/status")[1]["model"] == in_use and in_use in texts(review)[2]
    with reviewing(folder) as review:
        assert decide("use", "") == decide("delete", "round-1") == 200 and not (folder / ".hierattn/round-1").exists()
        wait_until(lambda: texts(review)[2] == "A dog by first in 2")


def test_learning_from_a_run_keeps_its_reranking(folder, tmp_path):
    config = load_config("hier_best", "custom", str(folder))
    encoders = {branch: {"kind": "toy"} for branch in ("global", "local")}
    Run(
        tmp_path / "run", config, Vocabulary.build(["a dog"] * 9, config.text), encoders, dict.fromkeys(encoders, 4)
    ).save()
    with reviewing(folder) as review:
        command = review.learner.command(ModelChoice(str(tmp_path / "run")), folder / "next")
    assert {"rerank=8", "decoding.beam=3", "model.objects=10"} <= set(command)


def test_the_time_left_covers_every_phase_and_never_reaches_zero_early():
    events = [{"time": 10, "plan": {"mle": 70, "refit": 20}}]
    assert estimate(events, 0, 20).seconds_left is None
    events += [{"time": 29 + step / 2, "phase": "mle", "step": step, "steps": 70} for step in range(1, 11)]
    assert estimate(events, 0, 34).seconds_left == pytest.approx(80 / 2 + 30 * time_left.AFTER_OVER_BEFORE)
    assert estimate(events, 0, 1000).seconds_left > 40


def test_the_journal_of_format_1_opens_with_a_line_cut_short(tmp_path):
    (path := tmp_path / "review.jsonl").write_text(
        '\n{"format_version": 1, "kind": "edited", "name": "a.jpg", "text": "A cat", "replaced": "A dog"}'
        '\n{"format_version": 1, "kind": "ski\n{"format_version": 1, "kind": "adopted", "name": "round-2"}'
    )
    journal = Journal(path)
    assert (journal.latest["a.jpg"].text, journal.adopted.name, journal.skipped) == ("A cat", "round-2", set())


def test_a_folder_whose_store_is_unclear_is_refused(folder, capsys):
    (folder / "captions.json").write_text('{"0.png": "A dog"}')
    assert "review cannot write to" in refusal(capsys, "review", folder)
    (folder / "captions.csv").write_text("image,caption\n")
    (folder / "1.txt").write_text("A cat")
    assert "choose with --csv FILE or --sidecars" in refusal(capsys, "review", folder)


@pytest.mark.exhaustive
def test_the_command_drafts_finishes_and_learns(demo, tmp_path):
    folder = write_photographs(tmp_path / "photos", 30)
    schedule = ["phases.mle={steps: 150, validations: 1, learning_rate: 0.01}"]
    process = start("review", folder, "--model", demo[0], "--port", 0, "--set", *schedule)
    try:
        port, token = re.search(r":(\d+)/\?token=(\S+)", process.stdout.readline()).groups()

        def answer(path, body=None, **query):
            return ask(int(port), f"/api/{path}", body, token=token, **query)[1]

        wait_until(lambda: answer("status")["counts"]["draft"] == 30, 200)
        *reviewed, last = answer("images")["items"]
        assert answer("suggest", {"id": last["id"], "prefix": "a red"})["caption"].startswith("a red ")
        assert "does not know" in answer("suggest", {"id": last["id"], "prefix": "zebra"})["detail"]
        for item in reviewed:
            answer("save", {"id": item["id"], "seen": item["text"], "text": f"look {item['text'].split()[-1]} here"})
        answer("learn", {})
        answer("stop", {})
        wait_until(lambda: "stopped" in answer("status")["learning"]["text"])
        answer("learn", {})
        wait_until(lambda: answer("status")["learning"]["state"] == "ended", 500)
        ((before, after),) = (own["report"]["losses"] for own in answer("models")["rounds"])
        assert after < before / 2
        answer("decide", {"decision": "use", "name": "round-1"})
        wait_until(lambda: answer("image", id=last["id"])["text"].startswith("look"), 200)
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode == 0
    finally:
        process.kill()


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
@pytest.mark.parametrize("kind", ["xmp", "embed"])
def test_an_export_follows_an_undo_and_a_deletion_and_changes_no_picture(folder, kind):
    def export(count, **options):
        ask(review.port, "/api/export", {"kind": kind, **options})
        wait_until(lambda: f"{count} of {count} captions" in ask(review.port, "/api/status")[1]["export"]["text"])
        return [[(x.text, x.is_draft) for x in open_store(folder, kind).captions(folder / f"{n}.png")] for n in (0, 1)]

    with reviewing(folder) as review:
        asked = {"find": "dog", "replacement": "cat"}
        ask(review.port, "/api/replace", {"ticket": ask(review.port, "/api/preview", asked)[1]["ticket"]})
        text = review.item("0.png")["text"]
        accepted, _ = review.save("0.png", text), review.save("1.png", "Mine")
        assert export(4, drafts=True) == [[(text, False)], [("Mine", False)]]
        ask(review.port, "/api/undo", {"number": accepted["undo"]})
        assert open_store(folder, kind).captions(folder / "0.png")[0].is_draft
        review.save("1.png", "")
        assert export(0) == [[(text, True)], []]
    assert "cat" in text and drafted(caption(folder, "csv")) == ["1.png"]


@BOTH
def test_saving_paragraphs_keeps_them(folder, kind):
    text = "The mill.  It was built in 1900.\n\nIt burned down. Nothing is left."
    with STORES[kind](folder) as store:
        store.change([Change(folder / "0.png", None, Caption(text, False))])
    with reviewing(folder, STORES[kind](folder)) as review:
        assert review.save("0.png", text)["item"]["text"] == text
        assert "\n\n" in review.save("0.png", text + " Alas.")["item"]["text"]
    assert len(trained_on(folder)["0.png"]) == 1


def test_a_model_that_cannot_start_is_explained_and_hangs_no_request(folder):
    def start(choice):
        raise OSError(12, "Cannot allocate memory")

    (folder / ".hierattn").mkdir()
    collection = Collection(folder, sorted(folder.glob("*.png")), SidecarStore())
    drafter = Drafter(collection, ModelChoice("first"), start)
    try:
        for _ in range(2):
            assert "Cannot allocate" in str(drafter.ask(collection.everything()[0]).exception(30))
        assert "Cannot allocate" in wait_until(lambda: drafter.failure)
    finally:
        drafter.close()


def test_a_caption_follows_a_photograph_that_was_renamed_between_reviews(folder):
    with reviewing(folder) as review:
        review.save("0.png", "Mine")
    (folder / "0.png").rename(folder / "7.png")
    with reviewing(folder) as review:
        assert review.item("7.png")["text"] == "Mine"
