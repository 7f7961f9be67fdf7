"""A discriminator, an encoder and an objective from outside the package. parts.yaml trains with all three."""

import keras
import tensorflow as tf

import hierattn


class BagOfWords(hierattn.Discriminator):
    branches = ("global",)

    def __init__(self, units: int = 64, **kwargs):
        super().__init__(**kwargs)
        self.embedding, self.image = hierattn.layers.WordEmbedding(self.words, units), keras.layers.Dense(units)

    def encode(self, regions, training=False):
        return self.image(tf.reduce_mean(regions["global"], 1))  # [B, units]

    def score(self, memory, words, mask, training=False):
        caption = tf.reduce_sum(self.embedding(words) * mask[..., None], 2)  # [B, S, units]
        return hierattn.models.Scores(logit=tf.reduce_sum(caption * memory[:, None], -1))


class Patches(hierattn.Encoder):
    def __init__(self, grid: int = 7, side: int = 4):
        super().__init__()
        self.grid, self.side = grid, side

    def preprocess(self, image):  # One uint8 picture, [height, width, 3].
        return tf.image.resize(image, [self.grid * self.side] * 2) / 255

    def call(self, images):  # A local encoder also returns "boxes".
        return {"features": tf.reshape(tf.nn.space_to_depth(images, self.side), [-1, self.grid**2, 3 * self.side**2])}


class MixedLoss(hierattn.Objective):
    """Maximum likelihood and REINFORCE together."""

    uses_reward = True

    def __init__(self, share: float = 0.5, **kwargs):
        super().__init__(**kwargs)
        self.share = share

    def loss(self, batch, seed):
        def mean(x):  # `weight` [B, S] sums to 1, and is 0 where an image has no further caption.
            return tf.reduce_sum(x * batch["weight"])

        real = tf.reduce_sum(self.log_probabilities(batch, batch["captions"], seed), 2)
        samples = self.sample(batch, seed)
        rewards = self.rewards(batch, samples)
        sampled = tf.reduce_sum(self.log_probabilities(batch, samples), 2) * (rewards - tf.reduce_mean(rewards))
        return {"loss": -mean((1 - self.share) * real + self.share * sampled), "reward": mean(rewards)}
