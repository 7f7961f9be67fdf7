"""Every setting, with its type and default. docs/configuration.md explains them."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from hierattn.config.trees import is_outside
from hierattn.config.validation import (
    NULL_IS_NONE,
    SECTION,
    Between,
    Checked,
    FolderName,
    Location,
    PhaseName,
    Prompt,
    one_of,
)

Count = Annotated[int, Between(1, 10**9)]
Natural = Annotated[int, Between(0, 2**31 - 1)]
Width = Annotated[int, Between(1, 16384)]
Weight = Annotated[float, Between(0, 1e6)]
Positive = Annotated[float, Between(1e-12, 1e6)]
Share = Annotated[float, Between(0, 0.999)]

BRANCHES = ("global", "local")
#: The branch that holds SigLIP's vector of each image. It comes from the cache, and is in no record.
SIGLIP_BRANCH = "siglip"
YAN_KINDS = ("hierarchical", "global", "local")
DOGNIN_KINDS = ("non_attentional", "att2all", "sentinel", "context_aware")
GLOBAL_ENCODERS = ("toy", "resnet50", "resnet101", "resnet152", "dinov2", "siglip", "imported", "none")
LOCAL_ENCODERS = ("toy", "detr", "fc6", "detector", "imported", "none")
SIGLIP_KINDS = ("siglip", "siglip_distilled")
DISCRIMINATORS = ("sentence", "global_coherence", "global_local_coherence", "joint_embedding", "co_attention",
                  *SIGLIP_KINDS, "none")  # fmt: skip
DISCRIMINATOR_REWARDS = ("discriminator", "log_discriminator", "contrast")
REWARDS = (*DISCRIMINATOR_REWARDS, "constant", "none")
#: The objectives that train the discriminator, and not the captioner.
DISCRIMINATOR_OBJECTIVES = ("discriminator", "distillation")
ADVERSARIAL = ("policy_gradient", "scst", "gumbel")


@dataclass(frozen=True)
class Code(Checked):
    """What loading found out about an outside class. It is stored with a run, and is no setting of its own."""

    settings: dict[str, Any] = field(default_factory=dict)
    branches: list[str] = field(default_factory=list)
    uses_reward: bool = False
    folder: str | None = None  # None if the module is on the import path.
    digest: str = ""  # The digest of the module's file.


@dataclass(frozen=True)
class GlobalEncoder(Checked):
    kind: Annotated[str, NULL_IS_NONE] = "resnet50"  # It may also name a pretrained captioner, whose encoder it is.
    weights: Location | None = None
    features: Location | None = None
    grid: Annotated[int, Between(1, 64)] = 7
    preprocessing: Count | None = None
    code: Code | None = None

    @property
    def belongs_to_captioner(self) -> bool:
        return self.kind not in GLOBAL_ENCODERS and not is_outside(self.kind)


@dataclass(frozen=True)
class LocalEncoder(Checked):
    kind: Annotated[str, one_of(*LOCAL_ENCODERS), NULL_IS_NONE] = "detr"
    weights: Location | None = None
    features: Location | None = None
    size: Annotated[int, Between(64, 1344)] = 384
    objects: Annotated[int, Between(1, 100)] = 30
    geometry: bool = False
    preprocessing: Count | None = None
    code: Code | None = None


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
    global_encoder: Annotated[GlobalEncoder, SECTION] = GlobalEncoder()
    local_encoder: Annotated[LocalEncoder, SECTION] = LocalEncoder()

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
class Model(Checked):
    kind: str = "hierarchical"
    embedding: Width = 512
    units: Width = 512
    local_units: Width = 1024
    projection: Width | None = None
    objects: Count | None = None
    dropout: Share = 0.5
    gate: bool = True
    global_state: Literal["current", "previous"] = "current"
    output: Literal["deep", "linear"] = "deep"
    normalize: bool = False
    word_prior: bool = False
    attention_penalty: Weight = 1.0
    shuffle_objects: bool = False
    rank: Annotated[int, Between(0, 512)] = 16
    prompt: Prompt | None = None
    detach_prompt: bool = False
    code: Code | None = None

    @property
    def is_pretrained(self) -> bool:
        """A pretrained captioner brings its own encoder and vocabulary, and a run trains only its adapters."""
        return self.kind not in (*YAN_KINDS, *DOGNIN_KINDS) and not is_outside(self.kind)

    @property
    def branches(self) -> tuple[str, ...]:
        if self.code:
            return tuple(self.code.branches)
        return {"hierarchical": BRANCHES, "local": ("local",)}.get(self.kind, ("global",))


@dataclass(frozen=True)
class Discriminator(Checked):
    kind: Annotated[str, one_of(*DISCRIMINATORS), NULL_IS_NONE] = "none"
    units: Width = 512
    learning_rate: Positive = 1e-4
    mismatched: bool = False
    wrong_words: bool = False
    center: bool = False
    frozen: bool = False
    teacher_captions: Count = 6000
    code: Code | None = None

    @property
    def branches(self) -> tuple[str, ...]:
        if self.code:
            return tuple(self.code.branches)
        if self.kind in SIGLIP_KINDS:
            return (SIGLIP_BRANCH,)
        special = {"none": (), "sentence": (), "global_local_coherence": BRANCHES}
        return special.get(self.kind, ("global",))


@dataclass(frozen=True)
class Phase(Checked):
    objective: Annotated[str, one_of("mle", *DISCRIMINATOR_OBJECTIVES, *ADVERSARIAL)] = "mle"
    epochs: Positive = 1.0
    steps: Count | None = None
    min_steps: Count | None = None
    max_steps: Count | None = None
    batch_size: Annotated[int, Between(1, 65536)] = 32
    captions_per_image: Annotated[int, Between(1, 100)] = 1
    learning_rate: Positive = 1e-3
    decay: Annotated[float, Between(1e-6, 1)] = 1.0
    decay_epochs: Positive = 3.0
    schedule: Literal["flat", "triangle", "inverse_time"] = "flat"
    label_smoothing: Share = 0.0
    feature_dropout: Share = 0.0
    clip_norm: Positive | None = None
    validations: Count = 10
    refit: bool = False
    shrink: bool = False
    logit_adjustment: Share = 0.0
    seed: Natural = 0
    discriminator_steps: Annotated[int, Between(0, 100)] = 1
    reward: Annotated[str, one_of(*REWARDS), NULL_IS_NONE] = "discriminator"
    cider_weight: Weight = 0.0
    retrieval_weight: Weight = 0.0
    word_cost: Weight = 0.0
    mle_weight: Weight = 0.0
    mle_rate: Positive | None = None
    fakes: Literal["sampled", "argmax"] = "sampled"
    rivals: Annotated[int, Between(0, 65536)] = 0
    rollouts: Annotated[int, Between(1, 4096)] = 16
    baseline: Annotated[Literal["none", "batch_mean", "previous_value", "image_mean"], NULL_IS_NONE] = "none"
    temperature: Positive = 0.5
    straight_through: bool = False
    feature_matching: Weight = 0.0
    objective_code: Code | None = None
    reward_code: Code | None = None

    def step_count(self, per_epoch: float) -> int:
        return self.steps or min(max(math.ceil(self.epochs * per_epoch), self.min_steps or 1), self.max_steps or 10**9)

    @property
    def trains_captioner(self) -> bool:
        return self.objective not in DISCRIMINATOR_OBJECTIVES

    @property
    def is_validated(self) -> bool:
        """A refit has been trained on the held-out images, so they cannot score it."""
        return self.trains_captioner and not self.refit

    @property
    def uses_reward(self) -> bool:
        return self.objective_code.uses_reward if self.objective_code else self.objective in ("policy_gradient", "scst")

    @property
    def added_rewards(self) -> list[str]:
        """The names of the settings that add a term to this phase's reward."""
        return [name for name in ("cider_weight", "retrieval_weight", "word_cost") if getattr(self, name)]

    @property
    def uses_discriminator(self) -> bool:
        if self.uses_reward:
            return self.reward in DISCRIMINATOR_REWARDS
        return self.objective in (*DISCRIMINATOR_OBJECTIVES, "gumbel")


@dataclass(frozen=True)
class Decoding(Checked):
    beam: Annotated[int, Between(1, 1000)] = 1
    length_penalty: Annotated[float, Between(0, 10)] = 1.0
    max_steps: Annotated[int, Between(1, 256)] = 30


@dataclass(frozen=True)
class Evaluation(Checked):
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
    neighbours: bool = False
    rerank: Annotated[int, Between(2, 50)] | None = None
    data: Annotated[Data, SECTION] = Data()
    text: Annotated[Text, SECTION] = Text()
    model: Annotated[Model, SECTION] = Model()
    discriminator: Annotated[Discriminator, SECTION] = Discriminator()
    phases: dict[PhaseName, Phase] = field(default_factory=dict)
    decoding: Annotated[Decoding, SECTION] = Decoding()
    evaluation: Annotated[Evaluation, SECTION] = Evaluation()
    runtime: Annotated[Runtime, SECTION] = Runtime()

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
            for code in filter(None, (phase.objective_code, phase.reward_code)):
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
    data: Annotated[Data, SECTION] = Data()
    detector: Annotated[Detector, SECTION] = Detector()
