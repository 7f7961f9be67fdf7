"""What the rest of the package asks of SmolVLM."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from hierattn.app.pretrained.base import IMAGE_TOKEN, PretrainedModel, Tiles
from hierattn.app.pretrained.smolvlm.convert import (
    Idefics3Config,
    block_weights,
    outer_weights,
    peft_adapters,
    read_config,
)
from hierattn.app.pretrained.smolvlm.presets import PRESETS
from hierattn.app.pretrained.smolvlm.tiles import cut_into_tiles
from hierattn.app.pretrained.smolvlm.tokenizer import SmolVLMTokenizer
from hierattn.config.models import AdapterSettings
from hierattn.models.graph import Graph, GraphInParts
from hierattn.system.errors import UserError
from hierattn.system.hub import WEIGHTS, Repository, WeightsFile

if TYPE_CHECKING:
    import keras

    from hierattn.app.pretrained.smolvlm.model import SmolVLMCaptioner
    from hierattn.models.base import CaptionModel, Dimensions
    from hierattn.models.encoder import Encoder
    from hierattn.models.precision import Precision

_read_tokenizer = functools.cache(SmolVLMTokenizer)


class SmolVLM(PretrainedModel):
    family = "smolvlm"
    model_type = "idefics3"
    presets = PRESETS
    default_preset = "smolvlm-500m"
    default_prompt = "Write a short caption for this image."
    length_prompts = {"medium": "Describe this image in two sentences.", "long": "Describe this image in detail."}
    #: Left to itself, the untrained model often begins "In this image we can see", and runs on.
    first_words = ("A", "An", "Two", "Three", "Four", "Several", "Many", "Some", "People")

    @functools.cached_property
    def config(self) -> Idefics3Config:
        return read_config(self.source.file("config.json"))

    def feature_width(self) -> int:
        return self.config.text_config.hidden_size

    def tokenizer(self) -> SmolVLMTokenizer:
        return _read_tokenizer(self.source.file("tokenizer.json"))

    def chat(self, prompt: str, regions: int, rows: int = 0, columns: int = 0) -> list[int]:
        return self.tokenizer().chat(prompt, [IMAGE_TOKEN] * regions, rows, columns)

    def tiles(self, pixels: np.ndarray, across: int) -> Tiles:
        return cut_into_tiles(pixels, self.config.vision_config.image_size, across)

    def peft_adapters(self, arrays: Mapping[str, np.ndarray], rank: int) -> tuple[dict, dict[str, np.ndarray]]:
        base = self.source.name if isinstance(self.source, Repository) else self.name
        return peft_adapters(arrays, rank, self.config.text_config, base)

    def trace_captioner(self, model: "CaptionModel") -> Graph | None:
        from hierattn.app.pretrained.smolvlm.fused import trace

        return trace(model)

    def trace_for_engine(self, dimensions: "Dimensions", adapters: Mapping[str, np.ndarray]) -> GraphInParts | None:
        from hierattn.app.pretrained.smolvlm.parts import trace_in_parts

        model = self._with_blocks(1, AdapterSettings(self.name, rank=0), dimensions)
        checkpoint = WeightsFile(self.source.file(WEIGHTS))

        def load_block(number: int) -> None:
            self._assign(model.blocks[0], block_weights(checkpoint, number, adapters).items())

        return trace_in_parts(model, self.config.text_config.num_hidden_layers, load_block)

    def build_encoder(self, precision: "Precision") -> "Encoder":
        from hierattn.app.pretrained.smolvlm.vision import SmolVLMVision

        return SmolVLMVision(self.config, self.source.file(WEIGHTS), precision)

    def build_captioner(
        self, settings: AdapterSettings, dimensions: "Dimensions", seed: int = 0, precision: str = "float32"
    ) -> "CaptionModel":
        return self._with_blocks(self.config.text_config.num_hidden_layers, settings, dimensions, seed, precision)

    def _with_blocks(
        self, depth: int, settings: AdapterSettings, dimensions: "Dimensions", seed: int = 0, precision: str = "float32"
    ) -> "SmolVLMCaptioner":
        """The model with the checkpoint's first `depth` blocks."""
        from hierattn.app.pretrained.smolvlm.model import SmolVLMCaptioner

        text, tokenizer = self.config.text_config, self.tokenizer()
        chat = self.chat(settings.prompt or self.default_prompt, regions=1)
        is_untrained = not settings.rank and settings.prompt is None
        model = SmolVLMCaptioner(
            units=text.hidden_size,
            hidden_units=text.intermediate_size,
            depth=depth,
            heads=text.num_attention_heads,
            key_heads=text.num_key_value_heads or text.num_attention_heads,
            rope_base=text.rope_theta,
            epsilon=text.rms_norm_eps,
            before_image=chat[: chat.index(IMAGE_TOKEN)],
            after_image=chat[chat.index(IMAGE_TOKEN) + 1 :],
            special=tokenizer.special,
            rank=settings.rank,
            first_words=[tokenizer.encode(f" {word}")[0] for word in self.first_words if is_untrained],
            last_words=tokenizer.encode(".") if is_untrained else [],
            precision=precision,
            detach_prompt=settings.detach_prompt,
            seed=seed,
            **dataclasses.asdict(dimensions),
        )
        model.build()
        checkpoint = WeightsFile(self.source.file(WEIGHTS))
        self._assign(model, outer_weights(checkpoint, tokenizer.order))
        for number, block in enumerate(model.blocks):
            self._assign(block, block_weights(checkpoint, number, adapters={}).items())
        return model

    def _assign(self, layer: "keras.layers.Layer", weights: Iterable[tuple[str, np.ndarray]]) -> None:
        import tensorflow as tf

        from hierattn.models.weights import pretrained_variables

        frozen = pretrained_variables(layer)
        for name, value in weights:
            if value.shape != tuple(frozen[name].shape):
                raise UserError(f"{self.source.file(WEIGHTS)} does not fit its config.json, starting with {name}")
            frozen[name].assign(tf.cast(value, frozen[name].dtype))
