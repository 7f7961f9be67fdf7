"""The discriminator's loss, `-log D(real) - log(1 - D(sampled))`."""

import tensorflow as tf

from hierattn.config.models import SiglipSettings
from hierattn.config.phases import DiscriminatorPhase, PolicyGradientPhase
from hierattn.data.records.batches import Batch, regions_of
from hierattn.models.base import Tensors
from hierattn.models.discriminators.siglip import HEAD
from hierattn.models.ops import fold, sizes
from hierattn.models.rows import Grid
from hierattn.training.objectives.argmax import argmax_captions
from hierattn.training.objectives.base import Objective, Setup, no_gradient, real_captions
from hierattn.training.objectives.wrong_words import WrongWords


class DiscriminatorLoss(Objective):
    """With several kinds of fake, they share the weight of one."""

    def __init__(self, setup: Setup, training: bool = True) -> None:
        super().__init__(setup)
        self.model, self.training = setup.discriminator.model, training
        self.wrong_words = None
        if setup.config.discriminator.wrong_words and setup.vocabulary:
            self.wrong_words = WrongWords(setup.vocabulary)

    def trained_weights(self) -> dict[str, tf.Variable]:
        """SigLIP's discriminators train only their head."""
        prefix = HEAD if isinstance(self._setup.config.discriminator, SiglipSettings) else ""
        return {name: x for name, x in super().trained_weights().items() if name.startswith(prefix)}

    def _captions(self, batch: Batch, seed: tf.Tensor) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        """Each kind of caption `[B, S, T]`, with its weights `[B, S]`."""
        setup, weight = self._setup, batch["weight"]
        real = real_captions(setup, batch["captions"])
        if isinstance(setup.phase, DiscriminatorPhase | PolicyGradientPhase) and setup.phase.fakes == "argmax":
            with no_gradient():
                generated, _ = argmax_captions(setup, batch)
        else:
            generated = self.sample(batch, seed)
        captions = {"real": (real, weight), "generated": (generated, weight)}
        if setup.config.discriminator.mismatched:
            captions["mismatched"] = real_captions(setup, batch["other_captions"]), batch["other_weight"]
        if self.wrong_words:
            changed, is_changed = self.wrong_words(real, fold(seed, -1))
            captions["wrong_word"] = changed, weight * is_changed
        return captions

    def loss(self, batch: Batch, seed: tf.Tensor) -> Tensors:
        setup, (images, sequences) = self._setup, sizes(batch["weight"])
        captions = self._captions(batch, seed)
        rows = Grid(images, len(captions) * sequences)
        memory = setup.discriminator.encode(regions_of(batch), self.training)
        words = rows.flatten(tf.concat([tokens for tokens, _ in captions.values()], 1))
        logits = rows.group(setup.discriminator.score(memory, words, rows, training=self.training).logit)
        metrics = {"loss": 0.0, "accuracy": 0.0}
        for (kind, (_, share)), logit in zip(captions.items(), tf.split(logits, len(captions), 1), strict=True):
            margin, part = (logit, 1.0) if kind == "real" else (-logit, 1 / (len(captions) - 1))
            metrics["loss"] -= part * tf.reduce_sum(share * tf.math.log_sigmoid(margin))
            metrics["accuracy"] += part / 2 * tf.reduce_sum(share * tf.cast(margin > 0, tf.float32))
            metrics[f"score_{kind}"] = tf.reduce_sum(share * tf.sigmoid(logit))
        return metrics
