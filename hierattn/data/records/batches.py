"""`tf.data` pipelines from records to batches."""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import tensorflow as tf

from hierattn.config.models import BRANCHES, SIGLIP_BRANCH
from hierattn.data.records.folder import Records
from hierattn.data.text.tokens import NULL
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.layers.masking import region_mask, region_mean
from hierattn.system.errors import UserError

Batch = dict[str, tf.Tensor]
#: Serialised records held for shuffling, in bytes.
SHUFFLE_BYTES = 128 << 20


def without_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The tuner's thread can miss the signal to stop, and deleting an iterator then waits until it wakes by itself."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


@contextlib.contextmanager
def report_damaged_shards(records: Records) -> Iterator[None]:
    try:
        yield
    except (tf.errors.DataLossError, tf.errors.InvalidArgumentError, tf.errors.NotFoundError) as error:
        if damage := records.find_damage():
            raise damage from None
        if "IteratorGetNext" in error.message:
            raise UserError(f"a record in {records.folder} does not follow TFRecords.md: {error.message}") from None
        raise


def parse(serialized: tf.Tensor, records: Records, branches: Sequence[str], pictures: bool = False) -> Batch:
    """A batch of records. Features stay float16, padded with zeros to the most regions of any image."""
    fields = {"id": tf.io.FixedLenFeature([], tf.string)}
    stored = [branch for branch in branches if branch not in records.joined]
    fields |= {f"{branch}/features": tf.io.FixedLenFeature([], tf.string) for branch in stored}
    if pictures:
        fields["thumbnail"] = tf.io.FixedLenFeature([], tf.string, "")
        fields["local/boxes"] = tf.io.FixedLenSequenceFeature([4], tf.float32, allow_missing=True)
    batch = tf.io.parse_example(serialized, fields)
    for branch in branches:
        if branch in records.joined:
            batch[branch] = _look_up(batch["id"], *records.joined[branch])
            continue
        regions, width = records.shapes[branch]
        values = tf.io.decode_raw(batch.pop(f"{branch}/features"), tf.int16, fixed_length=2 * regions * width)
        batch[branch] = tf.reshape(tf.bitcast(values, tf.float16), [serialized.shape[0] or -1, regions, width])
    return batch


def _look_up(ids: tf.Tensor, images: list[str], features: np.ndarray) -> tf.Tensor:
    with tf.init_scope():
        numbers = tf.lookup.KeyValueTensorInitializer(images, np.arange(len(images), dtype=np.int32))
        table, values = tf.lookup.StaticHashTable(numbers, -1), tf.constant(features)
    return tf.gather(values, table.lookup(ids))


def regions_of(batch: Batch) -> Batch:
    return {branch: tf.cast(batch[branch], tf.float32) for branch in (*BRANCHES, SIGLIP_BRANCH) if branch in batch}


def in_order(
    records: Records, split: str, branches: Sequence[str], size: int, pictures: bool = False
) -> tf.data.Dataset:
    serialized = tf.data.TFRecordDataset([str(path) for path in records.paths[split]])
    batches = serialized.batch(size).map(lambda batch: parse(batch, records, branches, pictures), num_parallel_calls=2)
    return without_autotuning(batches.prefetch(1))


def thumbnails(records: Records, split: str, images: Collection[str]) -> dict[str, bytes]:
    found = (
        pair
        for x in in_order(records, split, (), 64, True)
        for pair in zip(x["id"].numpy(), x["thumbnail"].numpy(), strict=True)
    )
    return {image.decode(): picture for image, picture in found if image.decode() in images}


class CaptionedImages:
    """One split's records with their captions as ids: an endless stream that any step can be rejoined at.

    The stream is pass after shuffled pass over the images. Each visit takes an image's next `per_image`
    captions, so an epoch sees every caption once, however they are grouped. Where images have unequal numbers
    of captions, those with more are visited more often, unless `evenly`.
    """

    def __init__(self, records: Records, split: str, vocabulary: Vocabulary, evenly: bool = False) -> None:
        self.records, self.split, self.evenly = records, split, evenly
        self.images = len(records.captions[split])
        rows = np.zeros([1 + sum(map(len, records.captions[split].values())), vocabulary.limit], np.int32)
        self.counts = np.zeros(self.images, np.int32)
        row = itertools.count(1)  # Row 0 stays empty, for images with too few captions.
        for image, captions in enumerate(records.captions[split].values()):
            for ids in filter(None, map(vocabulary.encode, captions)):
                rows[next(row), : len(ids)] = ids
                self.counts[image] += 1
        self.rows = tf.constant(rows)
        numbers = tf.lookup.KeyValueTensorInitializer(
            list(records.captions[split]), np.arange(self.images, dtype=np.int32)
        )
        self.numbers = tf.lookup.StaticHashTable(numbers, -1)

    def word_counts(self, words: int) -> np.ndarray:
        """How often each id is a target: END is one, and padding is not."""
        rows = self.rows.numpy()
        return np.bincount(rows[rows != NULL], minlength=words)

    def mean_features(self, branch: str) -> np.ndarray:
        """`[images, D]`, by number: the mean of each image's regions."""
        means = np.zeros([self.images, self.records.shapes[branch][1]], np.float32)
        for batch in in_order(self.records, self.split, [branch], 32):
            features = regions_of(batch)[branch]
            means[self.numbers.lookup(batch["id"]).numpy()] = region_mean(features, region_mask(features))
        return means

    def _visits(self, per_image: int) -> np.ndarray | None:
        """How often an epoch visits each image. It is None if one visit to each image in every pass is enough."""
        is_even = self.counts.max() <= per_image or len(set(self.counts.tolist()) - {0}) == 1
        return None if is_even or self.evenly else -(-self.counts // per_image)

    def steps_per_epoch(self, size: int, per_image: int) -> float:
        if (visits := self._visits(per_image)) is not None:
            return float(visits.sum() / size)
        return float(self.counts.sum() / np.minimum(self.counts, per_image).mean() / size)

    def batches(self, branches: Sequence[str], size: int, per_image: int, seed: int, start: int = 0) -> tf.data.Dataset:
        """From batch `start` on: `captions` `[B, S, T]`, the images' numbers as `image`, and the features."""
        paths = tf.constant([str(path) for path in self.records.paths[self.split]])
        record_bytes = sum(2 * regions * width for regions, width in self.records.shapes.values())
        buffer = min(self.images, max(256, SHUFFLE_BYTES // record_bytes))
        counts, firsts = tf.constant(self.counts), tf.constant(1 + np.cumsum(self.counts) - self.counts, tf.int32)

        visits = self._visits(per_image)
        cycle = 1 if visits is None else max(1, round(float(visits.mean())))  # Passes in an epoch.

        def visited(serialized: tf.Tensor, number: tf.Tensor) -> tf.data.Dataset:
            """The record, once for each of its visits that falls in this pass."""
            name = tf.io.parse_single_example(serialized, {"id": tf.io.FixedLenFeature([], tf.string)})["id"]
            image = tf.cast(self.numbers.lookup(name), tf.int64)
            last = tf.cast(tf.gather(visits, image), tf.int64)
            return tf.data.Dataset.range((number + image) % cycle, last, cycle).map(lambda visit: (serialized, visit))

        def one_pass(number: tf.Tensor) -> tf.data.Dataset:
            order = tf.argsort(tf.random.stateless_uniform([len(paths)], tf.stack([seed, number])))
            serialized = tf.data.Dataset.from_tensor_slices(tf.gather(paths, order)).interleave(
                lambda path: tf.data.TFRecordDataset(path, buffer_size=1 << 18), cycle_length=16
            )
            if visits is None:
                numbered = tf.data.Dataset.zip((serialized, tf.data.Dataset.from_tensors(number).repeat()))
            else:
                numbered = serialized.flat_map(lambda record: visited(record, number))
            # `Dataset.shuffle` mixes in any global seed, and then cannot take a tensor as its own.
            variant = tf.raw_ops.ShuffleDataset(
                input_dataset=tf.data.experimental.to_variant(numbered),
                buffer_size=buffer,
                seed=seed,
                seed2=number + 1,
                reshuffle_each_iteration=False,
                output_types=[tf.string, tf.int64],
                output_shapes=[[], []],
            )
            return tf.data.experimental.from_variant(variant, numbered.element_spec)

        def finish(serialized: tf.Tensor, visit: tf.Tensor) -> Batch:
            batch = parse(serialized, self.records, branches)
            image = self.numbers.lookup(batch.pop("id"))
            count, slot = tf.gather(counts, image)[:, None], tf.range(per_image)
            place = tf.cast(visit, tf.int32)[:, None] * per_image + slot
            turn = (place + image[:, None]) % tf.maximum(count, 1)
            rows = tf.where((slot if visits is None else place) < count, tf.gather(firsts, image)[:, None] + turn, 0)
            return batch | {"image": image, "captions": tf.gather(self.rows, rows)}

        done, into = divmod(start * size, self.images if visits is None else int(visits.sum()))
        stream = tf.data.Dataset.range(done * cycle, 2**31).flat_map(one_pass).skip(into)
        batches = stream.batch(size, drop_remainder=True).map(finish, num_parallel_calls=2)
        return without_autotuning(batches.prefetch(2))
