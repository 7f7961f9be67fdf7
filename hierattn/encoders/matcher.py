"""How well a text fits a picture, by SigLIP. Each tower is loaded when it is first needed."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from hierattn import files
from hierattn.console import progress
from hierattn.encoders.cache import FeatureCache
from hierattn.encoders.extractor import Extractor
from hierattn.encoders.settings import best_precision
from hierattn.errors import UserError
from hierattn.hub import WEIGHTS, Checkpoint
from hierattn.models.precision import Precision
from hierattn.models.siglip.presets import SIGLIP_BASE, TOKENIZER
from hierattn.models.siglip.text import TextTokenizer, TextTower
from hierattn.models.siglip.vision import ImageTower
from hierattn.text.vocabulary import Vocabulary

#: Texts between two updates of a progress bar.
TEXTS_AT_ONCE = 64


class Matcher:
    def __init__(self, precision: str | None = None) -> None:
        self.precision = precision or best_precision()
        self.identity = {"kind": "siglip_vector", "precision": self.precision, **SIGLIP_BASE.identity()}
        self._cache = FeatureCache(self.identity)

    @functools.cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(SIGLIP_BASE.file(WEIGHTS))

    @functools.cached_property
    def _extractor(self) -> Extractor:
        return Extractor({"match": ImageTower(self._checkpoint, Precision.named(self.precision))})

    @functools.cached_property
    def text_tower(self) -> TextTower:
        return TextTower(self._checkpoint, Precision.named(self.precision))

    @functools.cached_property
    def tokenizer(self) -> TextTokenizer:
        return TextTokenizer(SIGLIP_BASE.file(TOKENIZER), self.text_tower.length)

    @functools.cached_property
    def _read(self) -> Callable[[np.ndarray], tf.Tensor]:
        signature = [tf.TensorSpec([None, self.text_tower.length], tf.int32)]
        return tf.function(self.text_tower.each_distinct_once, input_signature=signature, autograph=False)

    def text_vectors(self, texts: Sequence[str]) -> np.ndarray:
        """`[texts, width]` unit vectors. Each distinct text is read once."""
        return self._read(self.tokenizer(texts)).numpy()

    def cached_text_vectors(self, texts: Sequence[str]) -> np.ndarray:
        """The same vectors, kept in the cache, for texts that later commands will read again."""
        keys = {text: files.digest(["text", text]) for text in texts}
        vectors = {text: found["vector"] for text, key in keys.items() if (found := self._cache.get(key))}
        missing = [text for text in keys if text not in vectors]
        with progress("SigLIP texts", len(missing), unit="text", shown=len(missing) > TEXTS_AT_ONCE) as bar:
            for start in range(0, len(missing), TEXTS_AT_ONCE):
                group = missing[start : start + TEXTS_AT_ONCE]
                for text, vector in zip(group, self.text_vectors(group), strict=True):
                    self._cache.put(keys[text], {"vector": vector})
                    vectors[text] = vector
                bar.update(len(group))
        return np.array([vectors[text] for text in texts])

    def reader(self, vocabulary: Vocabulary) -> Callable[[tf.Tensor], tf.Tensor]:
        """A function for graphs, from a captioner's ids `[rows, T]` to the unit vectors of the decoded captions."""
        tokenizer, tower = self.tokenizer, self.text_tower

        def spell(tokens: np.ndarray) -> np.ndarray:
            return tokenizer([vocabulary.decode(row) for row in tokens])

        def read(tokens: tf.Tensor) -> tf.Tensor:
            ids = tf.numpy_function(spell, [tokens], tf.int32, stateful=False)
            return tower.each_distinct_once(tf.ensure_shape(ids, [None, tower.length]))

        return read

    def stream_image_vectors(self, paths: Sequence[Path]) -> Iterator[np.ndarray | UserError]:
        """Each picture's unit vector, or its error. Only pictures that the cache lacks are opened."""
        contents = files.content_digests(list(paths))
        known = [self._cache.get(contents[path]) if path in contents else None for path in paths]
        missing = [path for path, found in zip(paths, known, strict=True) if not found]
        extracted = self._extractor.stream(missing, shown=1) if missing else iter(())
        for path, found in zip(paths, known, strict=True):
            if not found:
                if isinstance(result := next(extracted), UserError):
                    yield result
                    continue
                found = {"vector": result.regions["match_features"][0]}
                self._cache.put(contents[path], found)
            yield found["vector"]

    def image_vectors(self, paths: Sequence[Path]) -> np.ndarray:
        """`[pictures, width]`. A picture that cannot be read raises its error."""
        vectors = []
        with progress("SigLIP images", len(paths), unit="image", shown=len(paths) > 16) as bar:
            for result in self.stream_image_vectors(paths):
                if isinstance(result, UserError):
                    raise result
                vectors.append(result)
                bar.update()
        return np.array(vectors)

    @functools.cached_property
    def scale_and_bias(self) -> tuple[float, float]:
        """SigLIP's logit that a text belongs to a picture is `scale * cosine + bias`."""
        return float(np.exp(self._checkpoint["logit_scale"].item())), float(self._checkpoint["logit_bias"].item())

    def logits(self, cosines: np.ndarray) -> np.ndarray:
        scale, bias = self.scale_and_bias
        return scale * cosines + bias
