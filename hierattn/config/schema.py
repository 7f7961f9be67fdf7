"""Every setting, with its type and default. docs/research/configuration.md explains them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from hierattn.config.encoders import GLOBAL_ENCODERS, LOCAL_ENCODERS, DetrEncoder, EncoderSettings, GridEncoder
from hierattn.config.kinds import Code, Kinds
from hierattn.config.models import DISCRIMINATORS, MODELS, DiscriminatorSettings, HierarchicalSettings, ModelSettings
from hierattn.config.phases import PHASES, Phase
from hierattn.config.validation import (
    NULL_IS_NONE,
    SECTION,
    Between,
    Checked,
    Count,
    FolderName,
    Location,
    Natural,
    Outside,
    PhaseName,
    Positive,
    Share,
    Weight,
)


@dataclass(frozen=True)
class Data(Checked):
    name: FolderName = "custom"
    layout: Literal["scenes", "coco", "flickr", "custom", "records"] = "custom"
    root: Location | None = None
    captions: Location | None = None
    image_column: str | None = None
    caption_column: str | None = None
    splits: str | None = None
    drafts: bool = False
    records: Location | None = None
    restval: bool = False
    held_out: Annotated[float, Between(0.001, 0.45)] = 0.1
    split_seed: Natural = 0
    scenes: Annotated[int, Between(10, 10**6)] = 2000
    shard_size: Count = 128
    precision: Literal["float32", "bfloat16", "int8", "auto"] = "float32"
    global_encoder: Annotated[EncoderSettings, GLOBAL_ENCODERS] = GridEncoder("resnet50")
    local_encoder: Annotated[EncoderSettings, LOCAL_ENCODERS] = DetrEncoder("detr")

    @property
    def encoders(self) -> dict[str, EncoderSettings]:
        """The settings of each branch that has an encoder."""
        both = {"global": self.global_encoder, "local": self.local_encoder}
        return {branch: settings for branch, settings in both.items() if settings.kind != "none"}

    @property
    def objects(self) -> int:
        """How many objects of an image the local encoder keeps."""
        return getattr(self.local_encoder, "objects", 0)

    @property
    def is_imported(self) -> bool:
        """True if no branch is computed from pixels."""
        return {self.global_encoder.kind, self.local_encoder.kind} <= {"imported", "none"}


@dataclass(frozen=True)
class Text(Checked):
    cleaning: Literal["paper", "original", "unicode"] = "paper"
    min_count: Count = 6
    max_words: Annotated[int, Between(1, 200)] = 20
    unknown: bool = False

    @property
    def keeps_every_word(self) -> bool:
        """Only the papers' cleanings cut a rare word out of its caption. Otherwise it is kept, or becomes <UNK>."""
        return self.cleaning == "unicode" and not self.unknown


@dataclass(frozen=True)
class Decoding(Checked):
    beam: Annotated[int, Between(1, 1000)] = 1
    length_penalty: Annotated[float, Between(0, 10)] = 1.0
    max_steps: Annotated[int, Between(1, 256)] = 30
    tidy: bool = True


@dataclass(frozen=True)
class OwnMetric(Checked):
    kind: Outside
    code: Code | None = None


@dataclass(frozen=True)
class Evaluation(Checked):
    metrics: dict[PhaseName, OwnMetric] = field(default_factory=dict)
    choose_by: str | None = None
    test: bool = True
    protocol: Literal["standard", "original"] = "standard"
    meteor: bool = True
    default_phase: Literal["best", "last"] = "best"
    batch_size: Annotated[int, Between(1, 65536)] = 100


@dataclass(frozen=True)
class Runtime(Checked):
    """How a run is computed. These may change when a run is resumed."""

    precision: Literal["float32", "bfloat16", "auto"] = "float32"  # Our data files for photographs set auto.
    xla: bool = True
    fused: bool = True
    distribute: Annotated[Literal["none", "mirrored", "multi_worker"], NULL_IS_NONE] = "none"
    cpu_devices: Annotated[int, Between(1, 64)] = 1
    rollout_rows: Count = 2048
    checkpoint_seconds: Weight = 5.0


@dataclass(frozen=True)
class Config(Checked):
    seed: Natural = 0
    start_from: Location | None = None
    keep_stored: bool = False
    neighbours: bool = False
    rerank: Annotated[int, Between(2, 50)] | None = None
    data: Annotated[Data, SECTION] = Data()
    text: Annotated[Text, SECTION] = Text()
    model: Annotated[ModelSettings, MODELS] = HierarchicalSettings()
    discriminator: Annotated[DiscriminatorSettings, DISCRIMINATORS] = DiscriminatorSettings()
    phases: dict[PhaseName, Annotated[Phase, PHASES]] = field(default_factory=dict)
    decoding: Annotated[Decoding, SECTION] = Decoding()
    evaluation: Annotated[Evaluation, SECTION] = Evaluation()
    runtime: Annotated[Runtime, SECTION] = Runtime()

    def sections(self) -> Iterator[tuple[str, Kinds, Any]]:
        """Each section whose kind decides its keys, with its dotted path."""
        yield "data.global_encoder", GLOBAL_ENCODERS, self.data.global_encoder
        yield "data.local_encoder", LOCAL_ENCODERS, self.data.local_encoder
        yield "model", MODELS, self.model
        yield "discriminator", DISCRIMINATORS, self.discriminator
        yield from ((f"phases.{name}", PHASES, phase) for name, phase in self.phases.items())

    @property
    def uses_neighbours(self) -> bool:
        """Copying and reranking both read the captions of similar training photographs."""
        return self.neighbours or self.rerank is not None

    @property
    def uses_discriminator(self) -> bool:
        return any(phase.uses_discriminator for phase in self.phases.values())

    @property
    def branches(self) -> tuple[str, ...]:
        """The features that the captioner, the discriminator, a reward or an objective reads."""
        needed = set(self.model.branches)
        if self.uses_discriminator:
            needed.update(self.discriminator.branches)
        for phase in self.phases.values():
            for code in phase.outside_code:
                needed.update(code.branches)
        return tuple(sorted(needed))


@dataclass(frozen=True)
class Detector(Checked):
    backbone: Literal["vgg16", "small"] = "vgg16"
    pretrained: bool = True
    weights: Location | None = None
    freeze_convolutions: bool = False
    dropout: Share = 0.5
    annotations: Location | None = None
    size: Annotated[int, Between(64, 2048)] = 800
    smallest_anchor: Annotated[int, Between(4, 1024)] = 64
    anchor_octaves: Annotated[int, Between(1, 8)] = 4
    proposals: Annotated[int, Between(1, 2000)] = 300
    sampled_regions: Annotated[int, Between(4, 1024)] = 128
    score_threshold: Share = 0.0
    steps: Count = 240_000
    head_steps: Natural = 0
    warmup_steps: Natural = 500
    batch_size: Annotated[int, Between(1, 256)] = 2
    learning_rate: Positive = 1e-3
    momentum: Share = 0.9
    weight_decay: Weight = 5e-4
    clip_norm: Positive = 10.0
    validations: Natural = 20
    checkpoint_seconds: Weight = 5.0


@dataclass(frozen=True)
class DetectorConfig(Checked):
    seed: Natural = 0
    keep_stored: bool = False
    data: Annotated[Data, SECTION] = Data()
    detector: Annotated[Detector, SECTION] = Detector()
