"""An encoder's identity is all that decides its features. Records and runs store it, and compare it."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from hierattn.config.encoders import (
    CaptionersEncoder,
    DetrEncoder,
    EncoderSettings,
    GridEncoder,
    ImportedFeatures,
    ObjectEncoder,
)
from hierattn.config.models import BRANCHES
from hierattn.config.schema import Data
from hierattn.data.encoders import repositories
from hierattn.data.encoders.settings import (
    INT8_FROM_VERSION_2,
    find_pretrained,
    precision_of,
    preprocessing_version,
    specs,
)
from hierattn.models.siglip.presets import SIGLIP_BASE
from hierattn.system import files
from hierattn.system.errors import UserError


def identities(data: Data, branches: Collection[str] = BRANCHES) -> dict[str, dict[str, Any]]:
    result = {}
    for branch, spec in specs(data, branches).items():
        identity = _kind_and_weights(spec, branch)
        if (precision := precision_of(spec, data.precision)) != "float32":
            identity["precision"] = precision
        versions_differ = precision == "int8" or spec.kind not in INT8_FROM_VERSION_2
        if (version := preprocessing_version(spec)) > 1 and versions_differ:
            identity["preprocessing"] = version
        if code := getattr(spec, "code", None):
            identity |= code.settings | {"code": code.digest}
        result[branch] = identity
    return result


def _kind_and_weights(spec: EncoderSettings, branch: str) -> dict[str, Any]:
    if isinstance(spec, CaptionersEncoder):
        return find_pretrained(spec.kind, "data.global_encoder.kind").identity()
    if isinstance(spec, ImportedFeatures):
        return {"kind": spec.kind, "name": Path(spec.features or "").name}
    assert isinstance(spec, GridEncoder | ObjectEncoder)
    if spec.weights and spec.kind == "fc6":
        raise UserError("fc6 is several files, so name a local copy with HIERATTN_MODELS, not with weights")
    if spec.kind == "detector" and not spec.weights:
        raise UserError(
            "the local features come from a trained detector: run train_detector, and pass its run with --set "
            "data.local_encoder.weights=RUN; or use the pretrained DETR, with --set data.local_encoder.kind=detr"
        )
    identity: dict[str, Any] = {"kind": spec.kind}
    if isinstance(spec, GridEncoder):
        identity["grid"] = spec.grid
    else:
        identity["objects"] = spec.objects
        if spec.geometry:
            identity["geometry"] = True
        if isinstance(spec, DetrEncoder):
            identity["size"] = spec.size
    if spec.weights:
        path = Path(spec.weights)
        parts = [path] if path.is_file() else sorted(path.glob("**/variables/variables.data-*"))
        if not parts:
            raise UserError(f"data.{branch}_encoder.weights: there are no weights at {path}")
        identity["weights"] = files.digest([files.file_digest(part) for part in parts])
    return identity


def same_encoders(ours: dict[str, dict[str, Any]], theirs: dict[str, dict[str, Any]]) -> bool:
    """A local copy of the published weights counts as the same encoder."""
    published = {
        "resnet50": repositories.RESNET50,
        "detr": repositories.DETR,
        "dinov2": repositories.DINOV2,
        "siglip": SIGLIP_BASE,
    }

    def in_full(identity: dict[str, Any]) -> dict[str, Any]:
        source = published.get(identity["kind"])
        return ({"weights": files.digest([source.digest])} if source else {}) | identity

    return ours.keys() == theirs.keys() and all(in_full(ours[name]) == in_full(theirs[name]) for name in ours)


def describe_encoders(encoders: dict[str, dict[str, Any]]) -> str:
    return "; ".join(
        " ".join([branch, identity["kind"], *(f"{key}={value}" for key, value in identity.items() if key != "kind")])
        for branch, identity in encoders.items()
    )
