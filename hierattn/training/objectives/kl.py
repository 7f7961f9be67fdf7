"""A penalty on `KL(p || q)` over whole captions, where `p` is the captioner and `q` is what the phase began with.

That divergence is the expected sum of `KL_t`, the divergence of the next word at each step of a sample. So its gradient
is that of each `KL_t`, plus REINFORCE's for the later steps that a word leads to:

    sum_t grad KL_t + sum_t (sum_{u > t} KL_u) grad log p(y_t)
"""

import tensorflow as tf

from hierattn.config.phases import ReinforcePhase
from hierattn.data.records.batches import Batch, regions_of
from hierattn.models.base import Memory, Tensors
from hierattn.models.ops import sizes
from hierattn.training.objectives.base import Setup, no_gradient


def with_kl_penalty(metrics: Tensors, setup: Setup, batch: Batch, memory: Memory, samples: tf.Tensor) -> Tensors:
    """Adds the penalty to an objective's loss, if the phase has a `kl_weight`. `samples` are `[B, S, T]`."""
    model, start = setup.captioner, setup.starting_captioner
    if start is None:
        return metrics
    # Both models are of one class, so they give their logits in the same order.
    logits, index, _ = model.teacher_force(memory, samples)
    with no_gradient():
        start_logits = start.teacher_force(start.encode(regions_of(batch)), samples)[0]
    log_p, log_q = (tf.nn.log_softmax(x + model.banned) for x in (logits, start_logits))

    def by_step(values: tf.Tensor) -> tf.Tensor:
        """`[B, S, T]`. At the limit both models must end, so nothing counts there."""
        values = tf.where(index % setup.limit + 1 < setup.limit, values, 0.0)
        return tf.reshape(tf.scatter_nd(index[:, None], values, [tf.size(samples)]), sizes(samples))

    is_allowed = tf.equal(model.banned, 0)
    divergence = by_step(tf.reduce_sum(tf.exp(log_p) * tf.where(is_allowed, log_p - log_q, 0.0), 1))
    chosen = by_step(tf.gather(log_p, tf.gather(tf.reshape(samples, [-1]), index), batch_dims=1))
    later = tf.stop_gradient(tf.cumsum(divergence, 2, exclusive=True, reverse=True))
    weight = batch["sample_weight"][..., None]
    # The second term is zero, so the loss shows the divergence itself, and it has REINFORCE's gradient.
    penalty = tf.reduce_sum(weight * (divergence + later * (chosen - tf.stop_gradient(chosen))))
    return metrics | {"loss": metrics["loss"] + setup.phase_as(ReinforcePhase).kl_weight * penalty, "kl": penalty}
