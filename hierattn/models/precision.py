"""Matrix products in float32, or with their inputs and results rounded to bfloat16. Sums are float32 in both.

The encoders follow `data.precision` and the fused models `runtime.precision`, both through this class.
"""

from dataclasses import dataclass

import tensorflow as tf
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

from hierattn.system.processor import has_bfloat16


@dataclass(frozen=True)
class Precision:
    #: True for bfloat16.
    rounded: bool = False
    #: The type that the kernels compute in. Where bfloat16 is slow, float32 on rounded values gives its results.
    dtype: str = "float32"

    @classmethod
    def named(cls, name: str) -> "Precision":
        """TensorFlow has no int8, so that name gives float32."""
        if name != "bfloat16":
            return cls()
        is_fast = (has_bfloat16() and IsMklEnabled()) or tf.config.list_physical_devices("GPU")
        return cls(rounded=True, dtype="bfloat16" if is_fast else "float32")

    def to_kernel(self, x: tf.Tensor) -> tf.Tensor:
        """Rounds `x`, and gives it the kernels' type."""
        return tf.cast(tf.cast(x, tf.bfloat16) if self.rounded else x, self.dtype)

    def to_float32(self, x: tf.Tensor) -> tf.Tensor:
        """Rounds a kernel's result, and makes it float32 again."""
        return tf.cast(self.to_kernel(x), tf.float32)

    def matmul(self, a: tf.Tensor, b: tf.Tensor, **transposes: bool) -> tf.Tensor:
        return self.to_float32(tf.matmul(self.to_kernel(a), self.to_kernel(b), **transposes))

    def affine(self, x: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
        """`x W + b`, for frozen weights that have been through `to_kernel` already."""
        return self.to_float32(tf.nn.bias_add(tf.matmul(self.to_kernel(x), kernel, transpose_b=transpose_b), bias))


FLOAT32 = Precision()
