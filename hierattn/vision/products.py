"""The encoders' products, in float32 or with their inputs and results in bfloat16. Sums are float32 in both."""

from dataclasses import dataclass

import tensorflow as tf
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

from hierattn.config.precision import has_bfloat16


@dataclass(frozen=True)
class Products:
    #: False for plain float32.
    rounded: bool = False
    #: What the kernels compute in. Float32 kernels on rounded values give bfloat16's results where that is slow.
    dtype: str = "float32"

    @classmethod
    def of(cls, precision: str) -> "Products":
        if precision != "bfloat16":
            return cls()
        return cls(True, "bfloat16" if has_bfloat16() and IsMklEnabled() else "float32")

    def low(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.cast(x, tf.bfloat16) if self.rounded else x, self.dtype)

    def high(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(self.low(x), tf.float32)

    def matmul(self, a: tf.Tensor, b: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
        return self.high(tf.matmul(self.low(a), self.low(b), transpose_b=transpose_b))

    def affine(self, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
        """The weights are `low` already."""
        return self.high(tf.nn.bias_add(tf.matmul(self.low(x), kernel, transpose_b=transpose_b), bias))


FLOAT32 = Products()
