"""The objectives. Each takes a batch and a seed, and returns gradients and figures to log.

A batch carries `weight` `[B, S]`: each caption's share of the whole batch, zero for an empty slot. Losses
and figures are weighted sums, so the replicas' results add up to those of one device.
"""

from dataclasses import dataclass

import tensorflow as tf

from hierattn.config.schema import Config, Phase
from hierattn.data.batches import Batch, regions_of
from hierattn.decoding.decode import Decoded, decode, pad_steps
from hierattn.decoding.gumbel import gumbel_captions
from hierattn.decoding.rollouts import rollout_values
from hierattn.decoding.sampling import greedy, sampler
from hierattn.models.discriminators import Discriminator
from hierattn.models.interface import CaptionModel, Memory
from hierattn.models.network import Network, Tensors
from hierattn.models.ops import ARITHMETIC, arithmetic, dropout, fold, sizes
from hierattn.models.packing import caption_lengths
from hierattn.models.rows import Grid
from hierattn.tokens import NULL, UNKNOWN
from hierattn.training.cider_reward import CiderReward
from hierattn.training.rewards import Reward

Outcome = tuple[list[tf.Tensor], Tensors]


@dataclass(frozen=True)
class Setup:
    config: Config
    phase: Phase
    captioner: CaptionModel
    discriminator: Discriminator | None = None
    cider: CiderReward | None = None

    @property
    def limit(self) -> int:
        """Tokens in a caption, END included."""
        return self.config.text.max_words + 1

    @property
    def judge(self) -> Discriminator:
        assert self.discriminator is not None, "the configuration checks let this through"
        return self.discriminator


def mle(setup: Setup, batch: Batch, seed: tf.Tensor) -> Outcome:
    """Cross-entropy summed over a caption, plus the authors' attention penalty."""
    model, weight = setup.captioner, tf.reshape(batch["weight"], [-1])
    rate, smoothing = setup.phase.feature_dropout, setup.phase.label_smoothing
    regions = {name: dropout(x, rate, seed, 2 + salt) for salt, (name, x) in enumerate(regions_of(batch).items())}
    with tf.GradientTape() as tape:
        logits, packing, penalty = model.teacher_force(model.encode(regions), batch["captions"], seed, True)
        targets = packing.pack(tf.reshape(batch["captions"], [-1, setup.limit]))
        errors = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)
        cross_entropy = tf.reduce_sum(errors * tf.gather(weight, packing.row))
        loss = cross_entropy + tf.reduce_sum(penalty * weight)
        if smoothing:  # Against an even target, the cross-entropy is larger by the word's lead over the mean logit.
            lead = tf.reduce_sum(logits * (tf.one_hot(targets, model.words) - 1 / model.words), 1)
            loss += smoothing * tf.reduce_sum(lead * tf.gather(weight, packing.row))
    return _gradients(tape, loss, model), {"loss": loss, "cross_entropy": cross_entropy}


def discriminator(setup: Setup, batch: Batch, seed: tf.Tensor) -> Outcome:
    """`-log D(real) - log(1 - D(sampled))`. With mismatched captions, the two kinds of fake count half each."""
    captions = _real_and_fake(setup, batch, seed)
    with tf.GradientTape() as tape:
        figures = _judged(setup, batch, captions)
    return _gradients(tape, figures["loss"], setup.judge), figures


def judge_batch(setup: Setup, batch: Batch, seed: tf.Tensor) -> Tensors:
    """The discriminator's figures without its gradients, for held-out data."""
    return _judged(setup, batch, _real_and_fake(setup, batch, seed))


def _real_and_fake(setup: Setup, batch: Batch, seed: tf.Tensor) -> Tensors:
    rows = Grid(*sizes(batch["weight"]))
    memory = setup.captioner.specialize(setup.captioner.encode(regions_of(batch)), 12 * rows.width)
    sampled = rows.group(pad_steps(_sample(setup, memory, rows, seed).tokens, setup.limit))
    captions = {"real": _real(setup, batch["captions"]), "generated": sampled}
    if setup.config.discriminator.mismatched:
        captions["mismatched"] = _real(setup, batch["other_captions"])
    return captions


def _judged(setup: Setup, batch: Batch, captions: Tensors) -> Tensors:
    images, width = sizes(batch["weight"])
    rows = Grid(images, len(captions) * width)
    memory = setup.judge.encode(regions_of(batch))
    logits = rows.group(setup.judge.judge(memory, rows.flatten(tf.concat(list(captions.values()), 1)), rows).logit)
    figures = {"loss": 0.0, "accuracy": 0.0}
    for kind, logit in zip(captions, tf.split(logits, len(captions), 1), strict=True):
        share = batch["other_weight" if kind == "mismatched" else "weight"]
        margin, part = (logit, 1.0) if kind == "real" else (-logit, 1 / (len(captions) - 1))
        figures["loss"] -= part * tf.reduce_sum(share * tf.math.log_sigmoid(margin))
        figures["accuracy"] += part / 2 * tf.reduce_sum(share * tf.cast(margin > 0, tf.float32))
        figures[f"score_{kind}"] = tf.reduce_sum(share * tf.sigmoid(logit))
    return figures


def policy_gradient(setup: Setup, batch: Batch, seed: tf.Tensor) -> Outcome:
    """Yan et al., eq. 8-10: ascend `sum_t Q_t log p(y_t)`, with `Q_t` from Monte Carlo roll-outs."""
    model, phase, regions = setup.captioner, setup.phase, regions_of(batch)
    rows, weight = Grid(*sizes(batch["weight"])), tf.reshape(batch["weight"], [-1])
    rollouts = phase.rollouts if phase.uses_discriminator or setup.cider else 1  # Of a constant, one is exact.
    with tf.GradientTape() as tape:
        memory = model.encode(regions)
        with tape.stop_recording():
            wide = model.specialize(memory, 60 * rollouts * rows.width)
            sample = _sample(setup, wide, rows, fold(seed, 0), keep_states=True)
            tokens = pad_steps(sample.tokens, setup.limit)
            lengths = caption_lengths(tokens)
            reward = Reward(phase, setup.discriminator, setup.cider, regions, batch["image"])
            final = reward(tokens, rows)
            values = final[:, None] * tf.one_hot(lengths - 1, setup.limit) + rollout_values(
                model,
                wide,
                sample,
                rows.image,
                reward.of_completions(tokens),
                count=rollouts,
                limit=setup.limit,
                chunk=setup.config.runtime.rollout_rows,
                seed=fold(seed, 1),
            )
            mean = tf.reduce_sum(values, 1) / tf.cast(lengths, tf.float32)
            spread = tf.reduce_sum(
                tf.square(values - mean[:, None]) * tf.sequence_mask(lengths, setup.limit, tf.float32), 1
            )
            if phase.baseline == "batch_mean":
                values -= _mean_of_others(mean)[:, None]
        loss = _reinforce(setup, memory, tokens, values * weight[:, None], rows)
    figures = {"reward": final, "length": lengths - 1, "value_spread": tf.sqrt(spread / tf.cast(lengths, tf.float32))}
    return _gradients(tape, loss, model), {"loss": loss, **_means(figures, weight)}


def scst(setup: Setup, batch: Batch, seed: tf.Tensor) -> Outcome:
    """Dognin et al., fig. 3: a sample's reward, less that of the greedy caption, weighs its `log p`.

    With `image_mean`, the mean reward of the image's other samples replaces the greedy one's.
    """
    model, regions = setup.captioner, regions_of(batch)
    rows, weight = Grid(*sizes(batch["weight"])), tf.reshape(batch["weight"], [-1])
    by_greedy = setup.phase.baseline != "image_mean"
    both = Grid(rows.images, rows.width + by_greedy)  # The greedy row is each image's last.
    draw = sampler(seed, limit=setup.limit)

    def choose(logits: tf.Tensor, step: tf.Tensor, live: tf.Tensor) -> tf.Tensor:
        is_greedy = tf.equal(live % both.width, rows.width) & (step + 1 < setup.limit)
        return tf.where(is_greedy, greedy(logits, step, live), draw(logits, step, live))

    with tf.GradientTape() as tape:
        memory = model.encode(regions)
        with tape.stop_recording():
            wide = model.specialize(memory, 12 * both.width)
            decoded = decode(model, wide, both, choose if by_greedy else draw, setup.limit)
            tokens = pad_steps(decoded.tokens, setup.limit)
            rewards = both.group(
                Reward(setup.phase, setup.discriminator, setup.cider, regions, batch["image"])(tokens, both)
            )
            tokens, reward = rows.flatten(both.group(tokens)[:, : rows.width]), rows.flatten(rewards[:, : rows.width])
            if by_greedy:
                baseline = tf.gather(rewards[:, -1], rows.image)
            else:
                baseline = rows.flatten(_mean_of_others(rewards))
        loss = _reinforce(
            setup, memory, tokens, tf.tile(((reward - baseline) * weight)[:, None], [1, setup.limit]), rows
        )
    figures = {"reward": reward, "length": caption_lengths(tokens) - 1}
    figures |= {"greedy_reward": baseline} if by_greedy else {}
    return _gradients(tape, loss, model), {"loss": loss, **_means(figures, weight)}


def gumbel(setup: Setup, batch: Batch, seed: tf.Tensor) -> Outcome:
    """Dognin et al.: ascend `log D` through relaxed samples, less the feature-matching distances."""
    model, phase, regions = setup.captioner, setup.phase, regions_of(batch)
    rows, weight = Grid(*sizes(batch["weight"])), tf.reshape(batch["weight"], [-1])
    seen = setup.judge.encode(regions)
    real = setup.judge.judge(seen, rows.flatten(_real(setup, batch["captions"])), rows)
    # The fused attention is made for a gradient by hand, which this loop does not have.
    with tf.GradientTape() as tape, arithmetic(ARITHMETIC.bfloat16, xla=False):
        words, lengths = gumbel_captions(
            model, model.encode(regions), rows, seed, setup.limit, phase.temperature, phase.straight_through
        )
        fake = setup.judge.judge(seen, words, rows, lengths)
        figures = {"reward": tf.math.log_sigmoid(fake.logit), "length": lengths - 1}
        losses = -figures["reward"]
        if phase.feature_matching:
            pairs = zip(real.embeddings, fake.embeddings, strict=True)
            figures["feature_distance"] = tf.add_n([tf.reduce_sum(tf.square(a - b), 1) for a, b in pairs])
            losses += phase.feature_matching * figures["feature_distance"]
        loss = tf.reduce_sum(losses * weight)
    return _gradients(tape, loss, model), {"loss": loss, **_means(figures, weight)}


def _sample(setup: Setup, memory: Memory, rows: Grid, seed: tf.Tensor, keep_states: bool = False) -> Decoded:
    return decode(setup.captioner, memory, rows, sampler(seed, limit=setup.limit), setup.limit, keep_states)


def _real(setup: Setup, captions: tf.Tensor) -> tf.Tensor:
    """Without UNKNOWN, which is never generated and would give real captions away."""
    if not setup.config.text.unknown:
        return captions
    captions = tf.where(tf.equal(captions, UNKNOWN), NULL, captions)
    return tf.gather(captions, tf.argsort(tf.cast(tf.equal(captions, NULL), tf.int32), stable=True), batch_dims=2)


def _reinforce(setup: Setup, memory: Memory, tokens: tf.Tensor, values: tf.Tensor, rows: Grid) -> tf.Tensor:
    """`-sum_t values_t log p(y_t)` under the distribution that was sampled from."""
    logits, packing, _ = setup.captioner.teacher_force(memory, rows.group(tokens))
    errors = tf.nn.sparse_softmax_cross_entropy_with_logits(packing.pack(tokens), logits + setup.captioner.banned)
    chosen = tf.cast(packing.step + 1 < setup.limit, tf.float32)  # An END forced by the limit had probability 1.
    return tf.reduce_sum(errors * chosen * tf.stop_gradient(packing.pack(values)))


def _mean_of_others(values: tf.Tensor) -> tf.Tensor:
    """Along the last axis. A baseline that leaves out its own sample keeps the gradient unbiased."""
    others = tf.cast(tf.maximum(tf.shape(values)[-1] - 1, 1), tf.float32)
    return (tf.reduce_sum(values, -1, keepdims=True) - values) / others


def _means(figures: Tensors, weight: tf.Tensor) -> Tensors:
    return {name: tf.reduce_sum(tf.cast(values, tf.float32) * weight) for name, values in figures.items()}


def _gradients(tape: tf.GradientTape, loss: tf.Tensor, network: Network) -> list[tf.Tensor]:
    weights = list(network.named.values())
    found = tape.gradient(loss, weights)
    return [tf.zeros_like(w) if g is None else tf.convert_to_tensor(g) for w, g in zip(weights, found, strict=True)]


OBJECTIVES = {
    "mle": mle,
    "discriminator": discriminator,
    "policy_gradient": policy_gradient,
    "scst": scst,
    "gumbel": gumbel,
}
