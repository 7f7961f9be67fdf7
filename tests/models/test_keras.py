"""What a user of Keras expects of a model."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tiny

import hierattn
from hierattn import models
from hierattn.config.phases import PHASES
from hierattn.config.schema import Config, Runtime, Text
from hierattn.models.selection import flat_captioner
from hierattn.models.weights import arrays, variables
from hierattn.training.objectives.base import Setup
from hierattn.training.step import Update

REGIONS = tiny.regions(tiny.images(4))
TOKENS = tiny.tokens([(4, 5, 2), (8, 3, 3, 7, 2), (2,), (6, 2)], 5)
INPUTS = {f"{branch}_features": x for branch, x in REGIONS.items()} | {"tokens": TOKENS}
SIZES = {"words": 9, "widths": tiny.WIDTHS, "embedding": 4, "units": 5, "local_units": 7}


@pytest.fixture(autouse=True)
def seeded():
    """These models get Keras's own first weights and dropout."""
    keras.utils.set_random_seed(0)


class WithDense(models.HierarchicalCaptioner):
    def __init__(self, decay=0.0, **kwargs):
        super().__init__(**kwargs)
        self.extra = keras.layers.Dense(self.words, kernel_regularizer=keras.regularizers.L2(decay))
        self.noise = keras.layers.Dropout(0.5)

    def step(self, memory, state, words, training=False):
        logits, state, attention = super().step(memory, state, words, training)
        return self.extra(self.noise(logits, training=training)), state, attention


def update_once(model, number=1, rate=0.01):
    config = Config(text=Text(max_words=4), runtime=Runtime(xla=False))
    update = Update(Setup(config, PHASES.settings("mle"), flat_captioner(model)), "mle")
    return lambda number=number: update(REGIONS | {"captions": TOKENS[:, None], "image": tf.range(4)}, 0, number, rate)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["hierarchical", "context_aware", "co_attention"])
def test_summary_config_and_keras_files(kind, tmp_path):
    model = (tiny.discriminator(kind) if kind == "co_attention" else tiny.captioner(tiny.settings(kind))).model
    lines = []
    model.summary(print_fn=lambda line, **_: lines.append(line))
    assert str(model.count_params()) in "".join(lines).replace(",", "") and "unbuilt" not in "".join(lines)
    assert sum(np.prod(v.shape) for v in model.trainable_variables) == sum(x.size for x in arrays(model).values())
    twin = type(model).from_config(model.get_config())
    assert twin(INPUTS).shape == ((4,) if kind == "co_attention" else (4, 5, 9))
    assert arrays(twin).keys() == arrays(model).keys()
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.models.load_model(tmp_path / "model.keras")(INPUTS), model(INPUTS))


@pytest.mark.slow
def test_fit_with_keras_own_loss():
    model = models.HierarchicalCaptioner(**SIZES, dropout=0.1)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=0)
    model.compile(keras.optimizers.Adam(0.05), loss)
    losses = model.fit(INPUTS, TOKENS, batch_size=4, epochs=60, verbose=0).history["loss"]
    assert loss(TOKENS, model(INPUTS)) < losses[0] / 4  # The last step's own loss jumps about with its dropout.
    assert not np.array_equal(model(INPUTS, training=True), model(INPUTS))
    np.testing.assert_array_equal(model(INPUTS), model(INPUTS, training=False))


@pytest.mark.slow
def test_an_added_layer_is_trained_and_saved_and_a_frozen_one_is_left(tmp_path):
    keras.layers.Dense(1)  # Moves Keras's automatic names on.
    model = WithDense(**SIZES)
    model.build()
    model.global_branch.trainable = False
    before = arrays(model)
    update_once(model)()
    changed = {name for name, value in arrays(model).items() if not np.array_equal(value, before[name])}
    assert {"extra/kernel", "extra/bias"} < changed == {name for name in before if not name.startswith("global/")}
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.models.load_model(tmp_path / "model.keras")(INPUTS), model(INPUTS))


@pytest.mark.slow
def test_keras_dropout_follows_the_step_and_regularisers_join_the_loss():
    model = WithDense(**SIZES, decay=100.0, attention_penalty=0.0)
    update = update_once(model, rate=0.0)
    first, second, again = (update(number) for number in (1, 2, 1))
    assert float(first["loss"]) == float(again["loss"]) != float(second["loss"])
    penalty = 100 * np.sum(variables(model)["extra/kernel"].numpy() ** 2)
    assert float(first["loss"] - first["cross_entropy"]) == pytest.approx(penalty, rel=1e-4)


def test_a_variable_that_keras_does_not_track_is_never_silently_lost():
    model = models.GlobalCaptioner(**SIZES)
    model.scale = tf.Variable(1.0, name="scale")
    if hasattr(keras, "random"):
        with pytest.raises(hierattn.UserError, match="neither train nor save the tf.Variable scale"):
            model.build()
    else:
        model.build()
        assert "scale" in variables(model, trainable=True)
