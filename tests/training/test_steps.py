import numpy as np
import pytest
import tensorflow as tf
import tiny

from hierattn.benchmark import cases
from hierattn.config.phases import PHASES
from hierattn.config.schema import Config, Runtime, Text
from hierattn.decoding.decode import decode
from hierattn.decoding.sampling import greedy
from hierattn.models.base import Dimensions
from hierattn.models.fused_ops import LoopKernel
from hierattn.models.ops import fold
from hierattn.models.rows import Grid
from hierattn.models.weights import variables
from hierattn.training.objectives import base, gumbel
from hierattn.training.objectives.base import Setup
from hierattn.training.schedule import learning_rate
from hierattn.training.step import Update, add_weights


def batch_of(length):
    captions = tiny.tokens([[4] * (length - row) + [2] for row in range(2)], 8)[:, None]
    return tiny.regions(tiny.images(2)) | {"captions": captions, "image": tf.range(2)}


def update_of(objective, **runtime):
    config = Config(text=Text(max_words=7), runtime=Runtime(xla=False, **runtime))
    setup = Setup(
        config, PHASES.settings(objective, rollouts=4), tiny.captioner(tiny.settings()), tiny.discriminator("sentence")
    )
    return Update(setup, objective)


@pytest.mark.slow
def test_policy_gradient_raises_a_frozen_discriminators_reward_without_retracing():
    update, batch = update_of("policy_gradient"), batch_of(3)
    batch["captions"] = tf.tile(batch["captions"], [1, 16, 1])
    discriminator = update.setup.discriminator  # Spread its verdicts out around a half.
    named = variables(discriminator.model)
    named["output/w"].assign(10 * named["output/w"])
    logits = discriminator.score({}, tiny.tokens([(word, 2) for word in range(3, 9)], 8), Grid(6, 1)).logit
    named["output/b"].assign_sub([0, np.median(logits)])
    rewards = [float(update(batch, 0, number, 0.05)["reward"]) for number in range(1, 41)]
    assert np.mean(rewards[-10:]) > np.mean(rewards[:5]) + 0.1
    assert update.compiled.experimental_get_tracing_count() == 1
    graph = update.compiled.get_concrete_function(batch, tf.zeros([2], tf.int64), tf.zeros([])).graph.as_graph_def()
    assert "PyFunc" not in str(graph)


@pytest.mark.slow
def test_lengths_cause_no_retracing_and_bfloat16_stays_close():
    exact, rough = update_of("mle"), update_of("mle", precision="bfloat16")
    for number, length in enumerate((1, 7, 3), 1):
        losses = [float(update(batch_of(length), 0, number, 1e-3)["loss"]) for update in (exact, rough)]
        assert losses[1] == pytest.approx(losses[0], rel=0.03) and losses[0] != losses[1]
    assert exact.compiled.experimental_get_tracing_count() == 1


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["scst", "gumbel"])
def test_the_logged_norm_is_that_of_the_gradient_at_every_steps_logits(objective, monkeypatch):
    captioner, discriminator = tiny.captioner(tiny.settings("non_attentional")), tiny.discriminator("sentence")
    setup = Setup(
        Config(text=Text(max_words=7), runtime=Runtime(xla=False)), PHASES.settings(objective), captioner, discriminator
    )
    update, seen = Update(setup, objective), []
    with monkeypatch.context() as patch, tf.GradientTape() as tape:
        for module in (base, gumbel):
            patch.setattr(module, "with_gradient_norm", lambda logits: seen.append(logits) or logits)
        loss = update.objective.loss(add_weights(batch_of(3)), fold(tf.constant([5, 1], tf.int64), 0))["loss"]
    expected = float(tf.linalg.global_norm(tape.gradient(loss, seen)))
    assert expected > 0 and float(update(batch_of(3), 5, 1, 0.0)["logit_gradient_norm"]) == pytest.approx(
        expected, 1e-4
    )


def test_learning_rate_schedules():
    halving = PHASES.settings("mle", learning_rate=8, decay=0.5, decay_epochs=2)
    assert [learning_rate(halving, step, 50, 10) for step in (1, 20, 21, 41)] == [8, 8, 4, 2]
    rates = [
        learning_rate(PHASES.settings("mle", learning_rate=8, schedule="triangle"), step, 200, 10)
        for step in range(1, 201)
    ]
    np.testing.assert_allclose(rates, np.interp(np.arange(200) + 0.5, [0, 50, 200], [0, 8, 0]))


def test_feature_dropout_drops_its_share_and_rescales_the_rest(monkeypatch):
    model, seen = tiny.captioner(tiny.settings()), {}
    encode = model.encode
    monkeypatch.setattr(model, "encode", lambda regions, training: seen.update(regions) or encode(regions))
    batch = batch_of(3) | {branch: tf.ones([2, 200, width]) for branch, width in tiny.WIDTHS.items()}
    setup = Setup(Config(text=Text(max_words=7)), PHASES.settings("mle", feature_dropout=0.2), model)
    tiny.gradients("mle", setup, add_weights(batch), tf.constant([0, 1], tf.int64))
    for branch in tiny.WIDTHS:
        assert set(np.unique(seen[branch])) == {0, 1.25}
        assert np.mean(seen[branch] == 0) == pytest.approx(0.2, abs=0.03)


def test_a_padded_kernel_gives_the_same_product():
    x, w = np.random.default_rng(0).normal(size=(2, 512, 1024)).astype(np.float32)
    kernel = LoopKernel(tf.constant(w))
    assert kernel.kernel.shape[1] > 1024
    np.testing.assert_allclose(kernel(x[:3, :512]), x[:3, :512] @ w, atol=1e-3)


@pytest.mark.slow
def test_the_benchmark_scripts_lengths_uniformly_and_runs_both_sides():
    scale = cases.Scale(tiny.settings(projection=3), Dimensions(9, tiny.WIDTHS), 4, images=2)
    model = cases.Scripted(tiny.captioner(scale.model).model)
    tf.random.set_seed(0)
    tokens = decode(model, model.encode(tiny.regions(tiny.images(1))), Grid(1, 4500), greedy, 30).tokens
    np.testing.assert_allclose(np.bincount(np.count_nonzero(tokens, 1)), [0] * 8 + [500] * 9, rtol=0.15)
    tf.config.run_functions_eagerly(True)  # Tracing 21 unrolled steps takes longer than running them.
    try:
        (one_pass, passes), (descend, _) = cases.baseline("policy_gradient", scale)
        assert passes == 1 + 20 * 16 and one_pass().shape == (2,) and np.isfinite(descend())
    finally:
        tf.config.run_functions_eagerly(False)
