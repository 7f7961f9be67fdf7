import base64
import json

import numpy as np
import pytest
from commands import here, load_config, refusal
from photos import data_of, folder_of

from hierattn.data.records.imported import FeatureFiles
from hierattn.data.records.prepare import plan, prepare
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.metrics.scores import apply_protocol, score
from hierattn.plots import attention, fonts

IMPORTED = ["data.global_encoder.kind=none", "data.local_encoder.kind=imported"]


def test_a_cut_row_gives_way_to_its_whole_copy(faults, capsys):
    root = faults / "bottom-up-cut-duplicate"
    records = prepare(plan(data_of(root / "photos", *IMPORTED, f"data.local_encoder.features={root}/features")), True)
    assert sum(map(len, records.captions.values())) == 12 and "part.tsv.0, line 7" in capsys.readouterr().err


def test_other_forms_of_features_are_refused_in_words(faults, capsys):
    root = faults / "hdf5-features"
    settings = [*IMPORTED, f"data.local_encoder.features={root}/detections.hdf5"]
    message = refusal(capsys, "prepare", "--data", "custom", "--root", root / "photos", "--set", *settings)
    assert ".tsv" in message and ".npz" in message and message.isprintable()


def test_the_number_of_imported_boxes_is_part_of_the_records(tmp_path, capsys):
    boxes, features = (base64.b64encode(np.ones((36, width), "<f4")).decode() for width in (4, 3))
    (tmp_path / "f.tsv").write_text("".join(f"{n}\t9\t9\t36\t{boxes}\t{features}\n" for n in range(4)))
    settings = [folder_of(tmp_path / "photos", 4), *IMPORTED, f"data.local_encoder.features={tmp_path}/f.tsv"]
    for objects, is_cut in ((30, True), (36, False)):
        assert prepare(plan(data_of(*settings, f"data.local_encoder.objects={objects}"))).shapes["local"] == (
            objects,
            3,
        )
        assert ("are cut" in capsys.readouterr().err) == is_cut


@pytest.mark.parametrize(
    ("name", "metric", "value"),
    [("hindi-danda", "bleu_4", 100), ("lao-score", "bleu_1", 0), ("turkish-capital-i", "bleu_4", 100)],
)
def test_scores_in_other_scripts(faults, name, metric, value, capsys):
    files = ["--references", faults / name / "references.json", "--candidates", faults / name / "candidates.json"]
    assert here("score", *files, "--json", "--no-meteor") == 0
    assert json.loads(capsys.readouterr().out)[metric] == pytest.approx(value, abs=0.01)


@pytest.mark.parametrize(
    "caption",
    [
        "मेज़ पर एक लाल गेंद है।",
        "Ein großes T-Shirt (rot) liegt auf der Straße, z.B. im U-Bahn-Eingang.",
        "İki kırmızı top Irmak kenarında duruyor.",
        "كرة زرقاء، على الطاولة البيضاء؟",
        "¿Qué hace «el perro» en la playa?",
        "Ο ΣΚΥΛΟΣ τρέχει στην παραλία· ωραία;",
        "ሁለት ውሾች በሜዳ ላይ ይሮጣሉ።",
        "桌上有一个“绿色”的球。",
        "Mr. Smith's dog & cat, in the U.S. at 3.5 mph...",
    ],
)
def test_a_model_that_repeats_its_training_caption_scores_100(caption):
    vocabulary = Vocabulary.build([caption] * 2, load_config("hier_mle", "custom", ".").text)
    learnt = vocabulary.decode(vocabulary.encode(caption))
    assert score(*apply_protocol({"1": [caption]}, {"1": learnt}, "standard"), False)["bleu_4"] == pytest.approx(
        100, abs=0.01
    )
    assert ("ß" in learnt) == ("ß" in caption)


def test_ones_own_captions_get_no_holes_and_no_cut():
    config = load_config("hier_best", "custom", ".", ["text.max_words=100"])
    captions = ["İki kedi ve iki köpek", "iki kedi ve zürafa ve kedi"]
    vocabulary = Vocabulary.build(captions, config.text)
    assert vocabulary.words[4:] == ["iki", "kedi", "ve"] and len(vocabulary.encode(captions[1])) == 7
    assert "loses 18.2%" in vocabulary.report(captions) and config.decoding.max_steps > 100


def test_words_get_a_font_that_has_them_or_a_message(capsys, recwarn):
    def drawn(word):
        figure = attention.word_maps(np.zeros((8, 8, 3), np.uint8), [word], np.full((1, 4), 0.25), (0, 0, 1, 1), None)
        attention.png(figure)
        return capsys.readouterr().err

    assert "No installed font" in drawn("\U0010fffd")
    assert (
        fonts.family_with("ℊ") and not drawn("ℊ") and not recwarn
    )  # Matplotlib's own STIX has it; DejaVu Sans has not.


def test_a_row_with_no_id_is_not_taken_for_the_image_of_its_width(tmp_path, capsys):
    ones = base64.b64encode(np.ones(4, "<f4")).decode()
    (tmp_path / "f.tsv").write_text(f"\t48\t48\t1\t{ones}\t{ones}\n7.0\t48\t48\t1.0\t{ones}\t{ones}\n")
    found = FeatureFiles(tmp_path / "f.tsv")
    assert list(found.places) == ["7"] and found.width == 4 and "line 1" in capsys.readouterr().err
