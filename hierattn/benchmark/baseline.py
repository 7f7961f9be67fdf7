"""The authors' graph written plainly: unrolled, one caption per row, every step for every row.

It shares no arithmetic with `hierattn.models`, and a test holds it to the authors' own outputs.
"""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from hierattn.config.models import BRANCHES
from hierattn.data.text.tokens import NULL, START
from hierattn.models.base import Tensors

State = dict[str, tuple[tf.Tensor, tf.Tensor]]


def _lstm(x: tf.Tensor, h: tf.Tensor, c: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    i, j, f, o = tf.split(tf.concat([x, h], 1) @ kernel + bias, 4, 1)
    c = c * tf.sigmoid(f + 1.0) + tf.sigmoid(i) * tf.tanh(j)
    return tf.tanh(c) * tf.sigmoid(o), c


class Plain:
    """Takes our weights, with each LSTM's blocks joined into one kernel again."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        arrays = dict(weights)
        for scope in [name.removesuffix("w_hidden") for name in weights if name.endswith("lstm/w_hidden")]:
            blocks = [scope + block for block in ("w_word", "w_context", "w_global", "w_hidden")]
            arrays[f"{scope}kernel"] = np.concatenate([arrays.pop(name) for name in blocks if name in arrays])
        self.named = {name: tf.Variable(value) for name, value in arrays.items()}


class PlainGenerator(Plain):
    def begin(self, regions: Tensors) -> tuple[Tensors, State]:
        w, projected, state = self.named, {}, {}
        for b in BRANCHES:
            mean = tf.reduce_mean(regions[b], 1)
            h, c = (tf.tanh(mean @ w[f"{b}/initial/w_{part}"] + w[f"{b}/initial/b_{part}"]) for part in "hc")
            flat = tf.reshape(regions[b], [-1, regions[b].shape[2]])
            projected[b], state[b] = tf.reshape(flat @ w[f"{b}/attention/w_f"], regions[b].shape), (h, c)
        return projected, state

    def step(
        self, regions: Tensors, projected: Tensors, state: State, words: tf.Tensor, dropout: float = 0.0
    ) -> tuple[tf.Tensor, State, tf.Tensor]:
        w, alphas = self.named, {}
        after: State = {}
        x = tf.gather(w["embedding"], words)
        for b in BRANCHES:
            h, c = state[b]
            hidden = tf.nn.relu(projected[b] + (h @ w[f"{b}/attention/w_a"])[:, None] + w[f"{b}/attention/b_a"])
            scores = tf.reshape(hidden, [-1, hidden.shape[2]]) @ w[f"{b}/attention/w_att"]
            alphas[b] = tf.nn.softmax(tf.reshape(scores, hidden.shape[:2]))
            z = tf.sigmoid(h @ w[f"{b}/gate/w_s"] + w[f"{b}/gate/b_s"]) * tf.reduce_sum(
                regions[b] * alphas[b][..., None], 1
            )
            inputs = [x, z] + ([after["global"][0]] if b == "local" else [])
            after[b] = _lstm(tf.concat(inputs, 1), h, c, w[f"{b}/lstm/kernel"], w[f"{b}/lstm/b"])
        both = tf.nn.dropout(tf.concat([after[b][0] for b in BRANCHES], 1), dropout)
        output = tf.tanh(both @ w["output/w_dh"] + w["output/b_dh"] + z @ w["output/w_ctx2out"] + x)
        return tf.nn.dropout(output, dropout) @ w["output/w_out"] + w["output/b_out"], after, alphas["global"]

    def training_loss(
        self, regions: Tensors, captions: tf.Tensor, dropout: float = 0.0, values: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Maximum likelihood; or with `values` `[rows, T]`, the policy-gradient loss."""
        projected, state = self.begin(regions)
        words, total, attended = tf.fill(captions.shape[:1], START), 0.0, 0.0
        for t in range(captions.shape[1]):
            logits, state, alpha = self.step(regions, projected, state, words, dropout)
            words, attended = captions[:, t], attended + alpha
            errors = tf.nn.sparse_softmax_cross_entropy_with_logits(words, logits) * tf.cast(words != NULL, tf.float32)
            total += tf.reduce_sum(errors if values is None else errors * values[:, t])
        if values is None:
            total += tf.reduce_sum(tf.square(16 / 196 - attended))
        return total / captions.shape[0]

    def generate(
        self, regions: Tensors, steps: int, given: tf.Tensor | None = None, kept: tf.Tensor | None = None
    ) -> tf.Tensor:
        """Decodes greedily. With `given`, it keeps that caption's first `kept` words and samples the rest."""
        projected, state = self.begin(regions)
        tokens = [tf.fill(regions["global"].shape[:1], START)]
        for t in range(steps):
            logits, state, _ = self.step(regions, projected, state, tokens[-1])
            if given is None or kept is None:
                tokens.append(tf.argmax(logits, 1, tf.int32))
            else:
                tokens.append(tf.where(t < kept, given[:, t], tf.random.categorical(logits, 1, tf.int32)[:, 0]))
        return tf.stack(tokens[1:], 1)


class PlainDiscriminator(Plain):
    def score(self, regions: Tensors, captions: tf.Tensor) -> tf.Tensor:
        w = self.named
        image = tf.concat([tf.reduce_mean(regions[b], 1) for b in BRANCHES], 1) @ w["image/w"] + w["image/b"]
        last = h = c = tf.zeros_like(image)
        for words in tf.unstack(captions, axis=1):
            h, c = _lstm(tf.gather(w["embedding"], words), h, c, w["lstm/kernel"], w["lstm/b"])
            last = tf.where((words != NULL)[:, None], h, last)
        return tf.sigmoid(tf.reduce_sum(image * last, 1))
