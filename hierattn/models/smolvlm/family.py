"""What the rest of the package asks of SmolVLM."""

import dataclasses
import functools

import tensorflow as tf

from hierattn.config.schema import Model
from hierattn.errors import UserError
from hierattn.hub import WEIGHTS, Checkpoint
from hierattn.models.base import CaptionModel, Dimensions
from hierattn.models.encoder import Encoder
from hierattn.models.precision import Precision
from hierattn.models.pretrained import PretrainedModel
from hierattn.models.smolvlm.convert import Idefics3Config, decoder_weights, read_config
from hierattn.models.smolvlm.model import SmolVLMCaptioner
from hierattn.models.smolvlm.presets import PRESETS
from hierattn.models.smolvlm.tokenizer import SmolVLMTokenizer
from hierattn.models.smolvlm.vision import SmolVLMVision
from hierattn.models.weights import pretrained_variables

#: Left to itself, the untrained model often begins "In this image we can see", and runs on. So with no prompt from
#: the user, its caption must begin with one of these.
FIRST_WORDS = ("A", "An", "Two", "Three", "Four", "Several", "Many", "Some", "People")

_read_tokenizer = functools.cache(SmolVLMTokenizer)


class SmolVLM(PretrainedModel):
    family = "smolvlm"
    model_type = "idefics3"
    presets = PRESETS
    default_preset = "smolvlm-256m"
    default_prompt = "Write a short caption for this image."

    @functools.cached_property
    def config(self) -> Idefics3Config:
        return read_config(self.source.file("config.json"))

    def feature_width(self) -> int:
        return self.config.text_config.hidden_size

    def tokenizer(self) -> SmolVLMTokenizer:
        return _read_tokenizer(self.source.file("tokenizer.json"))

    def build_encoder(self, precision: Precision) -> Encoder:
        return SmolVLMVision(self.config, self.source.file(WEIGHTS), precision)

    def build_captioner(self, settings: Model, dimensions: Dimensions, seed: int = 0) -> CaptionModel:
        text, tokenizer = self.config.text_config, self.tokenizer()
        before, after = tokenizer.around_image(self.default_prompt if settings.prompt is None else settings.prompt)
        first_words = FIRST_WORDS if not settings.rank and settings.prompt is None else ()
        model = SmolVLMCaptioner(
            units=text.hidden_size,
            hidden_units=text.intermediate_size,
            depth=text.num_hidden_layers,
            heads=text.num_attention_heads,
            key_heads=text.num_key_value_heads or text.num_attention_heads,
            rope_base=text.rope_theta,
            epsilon=text.rms_norm_eps,
            before_image=before,
            after_image=after,
            special=tokenizer.special,
            rank=settings.rank,
            first_words=[tokenizer.encode(f" {word}")[0] for word in first_words],
            seed=seed,
            **dataclasses.asdict(dimensions),
        )
        model.build()
        checkpoint, frozen = Checkpoint(self.source.file(WEIGHTS)), pretrained_variables(model)
        for name, value in decoder_weights(checkpoint, text.num_hidden_layers, tokenizer.order):
            if value.shape != tuple(frozen[name].shape):
                raise UserError(f"{checkpoint.path} does not fit its config.json, starting with {name}")
            frozen[name].assign(tf.cast(value, tf.float32))
        return model
