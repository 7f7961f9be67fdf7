"""SmolVLM for decoding outside a graph. Its 30 blocks share one traced function, where a graph would trace each."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from hierattn.layers.llama import DecoderBlock, adapted, decoder_block, rms_norm
from hierattn.models.base import CaptionModel
from hierattn.models.forms import CaptionerForm
from hierattn.models.smolvlm import SmolVLMCaptioner
from hierattn.models.weights import plain_variable


def _weights(block: DecoderBlock) -> dict[str, list[tf.Tensor]]:
    """Reading a variable copies nothing."""
    return {name: [plain_variable(x).value() for x in layer.arguments] for name, layer in block.parts().items()}


def _traced(block: DecoderBlock) -> Callable[..., Any]:
    cache = [2 * block.key_heads, block.head_units]
    context = {
        "prefix": tf.TensorSpec([None, None, *cache]),
        "past": tf.TensorSpec([None, None, None, *cache]),
        "future": tf.TensorSpec([None, None]),
        **{name: tf.TensorSpec([None, 1, block.head_units]) for name in ("cos", "sin")},
    }
    signature = (
        tf.TensorSpec([None, block.units]),
        context,
        tf.nest.map_structure(tf.TensorSpec.from_tensor, _weights(block)),
    )

    def flat(*tensors: tf.Tensor) -> Any:
        x, context, weights = tf.nest.pack_sequence_as(signature, tensors)
        parts = {
            name: functools.partial(rms_norm, found[0], block.epsilon)
            if "norm" in name
            else functools.partial(adapted, found)
            for name, found in weights.items()
        }
        return decoder_block(x, context, parts, block.heads, block.key_heads)

    specs = [tf.TensorSpec(spec.shape) for spec in tf.nest.flatten(signature)]
    function = tf.function(flat, autograph=False).get_concrete_function(*specs)
    return lambda weights, x, context: function(*tf.nest.flatten((x, context)), *weights)


class _SharingOneBlock:
    """The model's own methods, on stand-ins for its blocks."""

    decoder, read, step = SmolVLMCaptioner.decoder, SmolVLMCaptioner.read, SmolVLMCaptioner.step

    def __init__(self, model: SmolVLMCaptioner) -> None:
        self.model, self.traced = model, _traced(model.blocks[0])

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)

    def encode(self, regions: dict[str, tf.Tensor], training: bool = False) -> dict[str, Any]:
        """Also reads the weights, which training may have changed."""
        self.blocks = [functools.partial(self.traced, tf.nest.flatten(_weights(x))) for x in self.model.blocks]
        return SmolVLMCaptioner.encode(self, regions)  # type: ignore[arg-type]


def eager_form(model: CaptionModel) -> CaptionerForm | None:
    """None for any other model, or one with a layer replaced."""
    if type(model) is not SmolVLMCaptioner or not all(
        type(x) is DecoderBlock and x.is_standard() for x in model.blocks
    ):
        return None
    return CaptionerForm(_SharingOneBlock(model))  # type: ignore[arg-type]
