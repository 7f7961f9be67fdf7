"""The settings of each kind of captioner and discriminator."""

from dataclasses import dataclass
from typing import Annotated, Literal

from hierattn.config.kinds import Code, Kinds
from hierattn.config.validation import Between, Checked, Count, Outside, Positive, Prompt, Share, Weight, Width, one_of

BRANCHES = ("global", "local")
#: The branch that holds SigLIP's vector of each image. It comes from the cache, and is in no record.
SIGLIP_BRANCH = "siglip"


@dataclass(frozen=True)
class ModelSettings(Checked):
    kind: str = "hierarchical"
    word_prior: bool = False

    @property
    def branches(self) -> tuple[str, ...]:
        """The features that the captioner reads."""
        return {"hierarchical": BRANCHES, "local": ("local",)}.get(self.kind, ("global",))

    @property
    def objects_read(self) -> int | None:
        """How many of an image's objects it reads, if not all."""
        return getattr(self, "objects", None)


@dataclass(frozen=True)
class LstmSettings(ModelSettings):
    embedding: Width = 512
    dropout: Share = 0.5


@dataclass(frozen=True)
class DogninSettings(LstmSettings):
    units: Width = 512


@dataclass(frozen=True)
class Att2AllSettings(DogninSettings):
    projection: Width | None = None


@dataclass(frozen=True)
class YanSettings(LstmSettings):
    projection: Width | None = None
    gate: bool = True
    output: Literal["deep", "linear"] = "deep"
    normalize: bool = False
    attention_penalty: Weight = 1.0


@dataclass(frozen=True)
class GlobalSettings(YanSettings):
    units: Width = 512


@dataclass(frozen=True)
class LocalSettings(YanSettings):
    local_units: Width = 1024
    objects: Count | None = None
    shuffle_objects: bool = False


@dataclass(frozen=True)
class HierarchicalSettings(GlobalSettings, LocalSettings):
    global_state: Literal["current", "previous"] = "current"


@dataclass(frozen=True)
class AdapterSettings(ModelSettings):
    """The kind names a pretrained captioner, of which a run trains only adapters."""

    rank: Annotated[int, Between(0, 512)] = 16
    prompt: Prompt | None = None
    detach_prompt: bool = False


@dataclass(frozen=True)
class OutsideModelSettings(ModelSettings):
    kind: Outside = ""
    objects: Count | None = None
    code: Code | None = None

    @property
    def branches(self) -> tuple[str, ...]:
        return tuple(self.code.branches) if self.code else ("global",)


MODELS = Kinds[ModelSettings](
    {"hierarchical": HierarchicalSettings, "global": GlobalSettings, "local": LocalSettings,
     "non_attentional": DogninSettings, "att2all": Att2AllSettings, "sentinel": DogninSettings,
     "context_aware": DogninSettings},
    outside=OutsideModelSettings,
    other=AdapterSettings,
)  # fmt: skip


@dataclass(frozen=True)
class DiscriminatorSettings(Checked):
    kind: str = "none"
    units: Width = 512
    learning_rate: Positive = 1e-4
    mismatched: bool = False
    wrong_words: bool = False

    @property
    def branches(self) -> tuple[str, ...]:
        return {"none": (), "sentence": (), "global_local_coherence": BRANCHES}.get(self.kind, ("global",))

    @property
    def is_trained(self) -> bool:
        return True


@dataclass(frozen=True)
class CoherenceSettings(DiscriminatorSettings):
    center: bool = False


@dataclass(frozen=True)
class SiglipSettings(DiscriminatorSettings):
    frozen: bool = False

    @property
    def branches(self) -> tuple[str, ...]:
        return (SIGLIP_BRANCH,)

    @property
    def is_trained(self) -> bool:
        return not self.frozen


@dataclass(frozen=True)
class DistilledSiglipSettings(SiglipSettings):
    teacher_captions: Count = 6000


OUR_DISCRIMINATORS = {
    **dict.fromkeys(("none", "sentence", "co_attention"), DiscriminatorSettings),
    **dict.fromkeys(("global_coherence", "global_local_coherence", "joint_embedding"), CoherenceSettings),
    "siglip": SiglipSettings,
    "siglip_distilled": DistilledSiglipSettings,
}


@dataclass(frozen=True)
class OutsideDiscriminatorSettings(DiscriminatorSettings):
    kind: Annotated[str, one_of(*OUR_DISCRIMINATORS)] = ""
    code: Code | None = None

    @property
    def branches(self) -> tuple[str, ...]:
        return tuple(self.code.branches) if self.code else ()


DISCRIMINATORS = Kinds[DiscriminatorSettings](OUR_DISCRIMINATORS, outside=OutsideDiscriminatorSettings)
