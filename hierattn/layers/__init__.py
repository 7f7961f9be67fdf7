"""The Keras layers that the captioners and discriminators are made of. They import nothing else of ours.

Shapes: B images, R regions, D feature width, S sequences for each image, T steps, U units, V words.
"""

from hierattn.layers.attention import Attention, ReluAttention, SentinelAttention, TanhAttention
from hierattn.layers.cells import InitialState, LSTMCell, MaxoutLSTMCell, SentinelLSTMCell
from hierattn.layers.core import Affine, WordEmbedding
from hierattn.layers.masking import masked_softmax, region_mask, region_mean
from hierattn.layers.output import DeepOutput, LinearOutput

__all__ = [
    "Affine",
    "Attention",
    "DeepOutput",
    "InitialState",
    "LSTMCell",
    "LinearOutput",
    "MaxoutLSTMCell",
    "ReluAttention",
    "SentinelAttention",
    "SentinelLSTMCell",
    "TanhAttention",
    "WordEmbedding",
    "masked_softmax",
    "region_mask",
    "region_mean",
]
