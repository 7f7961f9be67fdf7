"""What `caption` does to a folder, with a stand-in for the model; and what training then reads there."""

import csv

from photos import data_of

from hierattn.app.folders.stores.csv_store import CsvStore
from hierattn.app.folders.stores.job import DraftingJob
from hierattn.app.folders.stores.sidecar_store import SidecarStore
from hierattn.app.folders.stores.xmp_store import EmbeddedStore, XmpStore
from hierattn.app.folders.tables import NotCaptions
from hierattn.data.datasets.sources import read_given
from hierattn.data.images.finding import search


def open_store(folder, kind):
    if kind == "csv":
        return CsvStore(folder / "captions.csv")
    return {"sidecars": SidecarStore, "xmp": XmpStore, "embed": EmbeddedStore}[kind](roots=[folder])


def caption(folder, kind, text="A draft.", images=None, overwrite=False):
    """The model writes `text`, in which bars part several captions. Returns the job."""
    with open_store(folder, kind) as store:
        job = DraftingJob(images or search(folder).images, [store], "model", overwrite)
        job.lines = job.summary()
        for image in job.to_draft:
            job.put(image, dict.fromkeys(text.split("|"), 0.5))
    return job


def drafted(job):
    return [image.name for image in job.to_draft]


def rows(folder, delimiter=","):
    with (folder / "captions.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.reader(stream, delimiter=delimiter))


def trained_on(folder, *settings):
    try:
        source = read_given(data_of(folder, *settings))
    except NotCaptions:
        return {}
    return {photo.id: list(photo.captions) for photos in source.splits.values() for photo in photos}
