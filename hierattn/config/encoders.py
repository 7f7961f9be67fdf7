"""The settings of each kind of encoder."""

from dataclasses import dataclass
from typing import Annotated

from hierattn.config.kinds import Code, Kinds
from hierattn.config.validation import Between, Checked, Count, Location, one_of

Objects = Annotated[int, Between(1, 100)]


@dataclass(frozen=True)
class EncoderSettings(Checked):
    kind: str = "none"
    preprocessing: Count | None = None


@dataclass(frozen=True)
class CaptionersEncoder(EncoderSettings):
    """The kind names a pretrained captioner, whose own encoder this is."""


@dataclass(frozen=True)
class ImportedFeatures(EncoderSettings):
    features: Location | None = None


@dataclass(frozen=True)
class ImportedObjects(ImportedFeatures):
    objects: Objects = 30


@dataclass(frozen=True)
class NetworkEncoder(EncoderSettings):
    weights: Location | None = None


@dataclass(frozen=True)
class GridEncoder(NetworkEncoder):
    grid: Annotated[int, Between(1, 64)] = 7


@dataclass(frozen=True)
class ObjectEncoder(NetworkEncoder):
    objects: Objects = 30
    geometry: bool = False


@dataclass(frozen=True)
class DetrEncoder(ObjectEncoder):
    size: Annotated[int, Between(64, 1344)] = 384


@dataclass(frozen=True)
class OutsideGridEncoder(GridEncoder):
    code: Code | None = None


@dataclass(frozen=True)
class OutsideObjectEncoder(ObjectEncoder):
    kind: Annotated[str, one_of("detr", "fc6", "toy", "detector", "imported", "none")] = ""
    code: Code | None = None


GLOBAL_ENCODERS = Kinds[EncoderSettings](
    dict.fromkeys(("resnet50", "resnet101", "resnet152", "dinov2", "siglip", "toy"), GridEncoder)
    | {"imported": ImportedFeatures, "none": EncoderSettings},
    outside=OutsideGridEncoder,
    other=CaptionersEncoder,
)
LOCAL_ENCODERS = Kinds[EncoderSettings](
    {"detr": DetrEncoder, "fc6": DetrEncoder, "toy": ObjectEncoder, "detector": ObjectEncoder,
     "imported": ImportedObjects, "none": EncoderSettings},
    outside=OutsideObjectEncoder,
)  # fmt: skip
