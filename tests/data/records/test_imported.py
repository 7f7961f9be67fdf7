import base64
import json

import numpy as np
import pytest
from photos import data_of, folder_of

from hierattn.data.records.batches import in_order
from hierattn.data.records.prepare import plan, prepare
from hierattn.system.errors import UserError


def features_of(number):
    return np.arange(8 * (number % 4), dtype=np.float32).reshape(-1, 8) + number


def row(number):
    features = features_of(number)
    arrays = (np.tile(np.float32([10, 5, 50, 25]), (len(features), 1)), features)
    return "\t".join([str(number), "100", "50", str(len(features)), *(base64.b64encode(a).decode() for a in arrays)])


def by_image(records, branches):
    batches = (b for split in records.paths for b in in_order(records, split, branches, 1, pictures=True))
    return {batch["id"][0].numpy().decode(): {key: x[0].numpy() for key, x in batch.items()} for batch in batches}


def imported(branch, path):
    return [f"data.{branch}_encoder.kind=imported", f"data.{branch}_encoder.features={path}"]


@pytest.mark.parametrize(("start", "ending"), [("", "\n"), ("\ufeffimage_id\timage_w\n", "\r\n\r\n")])
def test_bottom_up_rows_with_varying_boxes_and_one_damaged(tmp_path, capsys, start, ending):
    rows = [row(n) for n in range(12)]
    rows[7] = rows[7][:-20]
    table = tmp_path / f"features.tsv.{len(start)}"
    table.write_bytes((start + ending.join(rows)).encode())
    data = data_of(folder_of(tmp_path / "photos"), "data.held_out=0.3", *imported("local", table))
    found = by_image(prepare(plan(data)), ["global", "local"])
    assert f"{table}, line {16 if start else 8}, which is damaged" in capsys.readouterr().err and len(found) == 11
    for name, record in found.items():
        expected = features_of(int(name.removeprefix("images/").removesuffix(".png")))
        np.testing.assert_array_equal(record["local"], np.pad(expected, [(0, 3 - len(expected)), (0, 0)]))
        np.testing.assert_allclose(record["local/boxes"], np.tile([0.1, 0.1, 0.5, 0.5], (len(expected), 1)))
    with pytest.raises(UserError, match="which is damaged"):
        prepare(plan(data), strict=True)


def test_array_folders_need_no_pictures_and_are_never_unpickled(tmp_path, capsys):
    images = [
        {"filename": f"COCO_val2014_{n:012d}.jpg", "cocoid": n, "sentences": [{"raw": "a dog"}]} for n in range(10)
    ]
    (tmp_path / "dataset_coco.json").write_text(json.dumps({"images": images}))
    (tmp_path / "talk_att").mkdir()
    for number in range(9):
        np.savez_compressed(tmp_path / f"talk_att/{number}.npz", feat=np.full((2, 2, 3), number))
    np.save(tmp_path / "talk_att/9.npy", np.array([{}], object))
    data = data_of(
        tmp_path, "data.held_out=0.3", "data.local_encoder.kind=none", *imported("global", tmp_path / "talk_att")
    )
    found = by_image(prepare(plan(data)), ["global"])
    assert {name: record["global"].tolist() for name, record in found.items()} == {
        str(n): [[n] * 3] * 4 for n in range(9)
    }
    assert "9.npy, which is damaged" in capsys.readouterr().err
