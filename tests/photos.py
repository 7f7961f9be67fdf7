"""A user's folder, made of drawn scenes."""

import csv

from commands import load_config

from hierattn.data.datasets import scenes

TOY = [
    "data.global_encoder.kind=toy",
    "data.local_encoder.kind=toy",
    "data.local_encoder.objects=6",
    "data.shard_size=4",
]


def folder_of(root, count=12, caption=scenes.captions, first=0):
    (root / "images").mkdir(parents=True)
    with (root / "captions.csv").open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(["image", "caption"])
        for number in range(first, first + count):
            scenes.draw(number).save(root / "images" / f"{number}.png")
            writer.writerows([f"{number}.png", text] for text in caption(number))
    return root


def data_of(root, *settings, name="custom"):
    return load_config(None, name, str(root), [*TOY, *settings]).data
