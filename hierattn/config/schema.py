"""Every setting, with its type and default. docs/configuration.md explains them.

Stored runs depend on the defaults, so a default never changes, and a new key's default is the behaviour before it.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

# Annotated[type, least, most], or Annotated[str, longest]; the loader checks the range.
Count = Annotated[int, 1, 10**9]
Natural = Annotated[int, 0, 2**31 - 1]
Width = Annotated[int, 1, 16384]
Weight = Annotated[float, 0, 1e6]
Positive = Annotated[float, 1e-12, 1e6]
Share = Annotated[float, 0, 0.999]
Location = Annotated[str, "path"]
Outside = Annotated[str, "module:Class"]
Precision = Literal["float32", "bfloat16"]
FileName = Annotated[str, "name"]

#: The release that begins new runs. A run keeps the rules of the release that began it.
RELEASE = 2
BRANCHES = ("global", "local")
YAN_KINDS = ("hierarchical", "global", "local")
ADVERSARIAL = ("policy_gradient", "scst", "gumbel")


@dataclass(frozen=True)
class Code:
    """What loading found out about an outside class. It is stored with a run, and is no setting of its own."""

    settings: dict[str, Any] = field(default_factory=dict)
    branches: list[str] = field(default_factory=list)
    uses_reward: bool = False
    folder: str | None = None  # None for the import path.
    digest: str = ""  # Of its file.


@dataclass(frozen=True)
class GlobalEncoder:
    kind: (
        Literal["toy", "resnet50", "resnet101", "resnet152", "dinov2", "siglip", "smolvlm", "imported", "none"]
        | Outside
    ) = "resnet50"
    weights: Location | None = None
    features: Location | None = None
    grid: Annotated[int, 1, 64] = 7
    preprocessing: Count | None = 1
    code: Code | None = None


@dataclass(frozen=True)
class LocalEncoder:
    kind: Literal["toy", "detr", "fc6", "detector", "imported", "none"] | Outside = "detr"
    weights: Location | None = None
    features: Location | None = None
    size: Annotated[int, 64, 1344] = 384
    objects: Annotated[int, 1, 100] = 30
    preprocessing: Count | None = 1
    code: Code | None = None


@dataclass(frozen=True)
class Data:
    name: FileName = "custom"
    layout: Literal["scenes", "coco", "flickr", "custom", "records"] = "custom"
    root: Location | None = None
    captions: Location | None = None
    image_column: str | None = None
    caption_column: str | None = None
    splits: str | None = None
    records: Location | None = None
    restval: bool = False
    held_out: Annotated[float, 0.001, 0.45] = 0.1
    split_seed: Natural = 0
    scenes: Annotated[int, 10, 10**6] = 2000
    shard_size: Count = 128
    precision: Literal["float32", "bfloat16", "auto"] = "float32"
    global_encoder: GlobalEncoder = GlobalEncoder()
    local_encoder: LocalEncoder = LocalEncoder()

    @property
    def is_imported(self) -> bool:
        """No branch is computed from pixels."""
        return {self.global_encoder.kind, self.local_encoder.kind} <= {"imported", "none"}


@dataclass(frozen=True)
class Text:
    cleaning: Literal["paper", "original", "unicode"] = "paper"
    min_count: Count = 6
    max_words: Annotated[int, 1, 200] = 20
    unknown: bool = False


@dataclass(frozen=True)
class Model:
    kind: (
        Literal["hierarchical", "global", "local", "non_attentional", "att2all", "sentinel", "context_aware", "smolvlm"]
        | Outside
    ) = "hierarchical"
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
    rank: Annotated[int, 0, 512] = 16
    prompt: Annotated[str, 2000] | None = None
    code: Code | None = None

    @property
    def branches(self) -> tuple[str, ...]:
        if self.code:
            return tuple(self.code.branches)
        return {"hierarchical": BRANCHES, "local": ("local",)}.get(self.kind, ("global",))


@dataclass(frozen=True)
class Discriminator:
    kind: (
        Literal["sentence", "global_coherence", "global_local_coherence", "joint_embedding", "co_attention", "none"]
        | Outside
    ) = "none"
    units: Width = 512
    learning_rate: Positive = 1e-4
    mismatched: bool = False
    center: bool = False
    code: Code | None = None

    @property
    def branches(self) -> tuple[str, ...]:
        if self.code:
            return tuple(self.code.branches)
        special = {"none": (), "sentence": (), "global_local_coherence": BRANCHES}
        return special.get(self.kind, ("global",))


@dataclass(frozen=True)
class Phase:
    objective: Literal["mle", "discriminator", "policy_gradient", "scst", "gumbel"] | Outside = "mle"
    epochs: Positive = 1.0
    steps: Count | None = None
    min_steps: Count | None = None
    max_steps: Count | None = None
    batch_size: Annotated[int, 1, 65536] = 32
    captions_per_image: Annotated[int, 1, 100] = 1
    learning_rate: Positive = 1e-3
    decay: Annotated[float, 1e-6, 1] = 1.0
    decay_epochs: Positive = 3.0
    schedule: Literal["flat", "triangle"] = "flat"
    label_smoothing: Share = 0.0
    feature_dropout: Share = 0.0
    clip_norm: Positive | None = None
    validations: Count = 10
    logit_adjustment: Share = 0.0
    seed: Natural = 0
    discriminator_steps: Annotated[int, 0, 100] = 1
    reward: Literal["discriminator", "log_discriminator", "constant", "none"] | Outside = "discriminator"
    cider_weight: Weight = 0.0
    retrieval_weight: Weight = 0.0
    mle_weight: Weight = 0.0
    rollouts: Annotated[int, 1, 4096] = 16
    baseline: Literal["none", "batch_mean", "previous_value", "image_mean"] = "none"
    temperature: Positive = 0.5
    straight_through: bool = False
    feature_matching: Weight = 0.0
    objective_code: Code | None = None
    reward_code: Code | None = None

    def step_count(self, per_epoch: float) -> int:
        return self.steps or min(max(math.ceil(self.epochs * per_epoch), self.min_steps or 1), self.max_steps or 10**9)

    @property
    def trains_captioner(self) -> bool:
        return self.objective != "discriminator"

    @property
    def uses_reward(self) -> bool:
        return self.objective_code.uses_reward if self.objective_code else self.objective in ("policy_gradient", "scst")

    @property
    def added_rewards(self) -> list[str]:
        """The settings that add a term to `reward`, where they do."""
        return [name for name in ("cider_weight", "retrieval_weight") if getattr(self, name)]

    @property
    def uses_discriminator(self) -> bool:
        if self.uses_reward:
            return self.reward in ("discriminator", "log_discriminator")
        return self.objective in ("discriminator", "gumbel")


@dataclass(frozen=True)
class Decoding:
    beam: Annotated[int, 1, 1000] = 1
    length_penalty: Annotated[float, 0, 10] = 1.0
    max_steps: Annotated[int, 1, 256] = 30


@dataclass(frozen=True)
class Evaluation:
    test: bool = True
    protocol: Literal["standard", "original"] = "standard"
    meteor: bool = True
    default_phase: Literal["last", "best"] = "last"
    batch_size: Annotated[int, 1, 65536] = 100


@dataclass(frozen=True)
class Runtime:
    """How a run is computed. These may change when a run is resumed."""

    precision: Precision = "float32"
    xla: bool = True
    fused: bool = True
    distribute: Literal["none", "mirrored", "multi_worker"] = "none"
    cpu_devices: Annotated[int, 1, 64] = 1
    rollout_rows: Count = 2048
    checkpoint_seconds: Weight = 5.0


@dataclass(frozen=True)
class Config:
    seed: Natural = 0
    start_from: Location | None = None
    data: Data = Data()
    text: Text = Text()
    model: Model = Model()
    discriminator: Discriminator = Discriminator()
    phases: dict[str, Phase] = field(default_factory=dict)
    decoding: Decoding = Decoding()
    evaluation: Evaluation = Evaluation()
    runtime: Runtime = Runtime()


@dataclass(frozen=True)
class Detector:
    backbone: Literal["vgg16", "small"] = "vgg16"
    pretrained: bool = True
    weights: Location | None = None
    freeze_convolutions: bool = False
    dropout: Share = 0.5
    annotations: Location | None = None
    size: Annotated[int, 64, 2048] = 800
    smallest_anchor: Annotated[int, 4, 1024] = 64
    anchor_octaves: Annotated[int, 1, 8] = 4
    proposals: Annotated[int, 1, 2000] = 300
    sampled_regions: Annotated[int, 4, 1024] = 128
    score_threshold: Share = 0.0
    steps: Count = 240_000
    head_steps: Natural = 0
    warmup_steps: Natural = 500
    batch_size: Annotated[int, 1, 256] = 2
    learning_rate: Positive = 1e-3
    momentum: Share = 0.9
    weight_decay: Weight = 5e-4
    clip_norm: Positive = 10.0
    validations: Natural = 20
    checkpoint_seconds: Weight = 5.0


@dataclass(frozen=True)
class DetectorConfig:
    seed: Natural = 0
    data: Data = Data()
    detector: Detector = Detector()
