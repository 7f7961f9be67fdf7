"""Versions of the encoders' preprocessing. One is part of an encoder's identity, so records never mix two."""

import contextlib
import dataclasses
from fractions import Fraction
from pathlib import Path

from hierattn import files
from hierattn.config.schema import BRANCHES, Data, GlobalEncoder, LocalEncoder
from hierattn.errors import UserError

#: A change to what an encoder sees of a picture needs a new number here, and the old code kept. The others are at 1.
NEWEST = {"resnet152": 2}
#: By version: how much of a picture's shorter side ResNet-152's central square spans. The authors' spans all of it.
RESNET152_SPAN = {1: Fraction(224, 256), 2: Fraction(1)}


def version(spec: GlobalEncoder | LocalEncoder) -> int:
    newest = NEWEST.get(spec.kind, 1)
    if (spec.preprocessing or 1) > newest:
        raise UserError(f"{spec.kind} has no preprocessing {spec.preprocessing}; the newest here is {newest}")
    return spec.preprocessing or newest


def with_versions(data: Data, earlier: Data | None = None) -> Data:
    """An unset version is that of the records that `data` names, or of the `earlier` run, or the newest."""
    folder = data.records or (data.root if data.layout == "records" else None)
    for branch in BRANCHES:
        spec = getattr(data, key := f"{branch}_encoder")
        if spec.preprocessing is None:
            number = version(spec)
            if earlier and getattr(earlier, key).kind == spec.kind:
                number = version(getattr(earlier, key))
            for path in sorted(Path(folder).glob("*.json"))[:1] if folder else ():
                with contextlib.suppress(UserError, KeyError, TypeError, AttributeError):
                    if (identity := files.read_json(path)["encoders"][branch])["kind"] == spec.kind:
                        number = int(identity.get("preprocessing", 1))
            data = dataclasses.replace(data, **{key: dataclasses.replace(spec, preprocessing=number)})
    return data
