"""How well a text fits a picture, by SigLIP. Each tower is loaded when it is first needed."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hierattn.config.encoders import GridEncoder
from hierattn.data.encoders.cache import FeatureCache
from hierattn.data.encoders.extractor import BATCH, Extractor
from hierattn.data.encoders.runners import engine, open_runner
from hierattn.data.encoders.settings import best_precision, int8_is_quicker, runs_on_engine
from hierattn.data.text.vocabulary import Vocabulary
from hierattn.models.graph import Graph
from hierattn.models.siglip.presets import SIGLIP_BASE, TOKENIZER
from hierattn.models.siglip.tokenizer import TextTokenizer
from hierattn.system import files
from hierattn.system.console import progress
from hierattn.system.errors import UserError
from hierattn.system.hub import WEIGHTS, WeightsFile
from hierattn.system.runtime import import_tensorflow_quietly

if TYPE_CHECKING:
    import tensorflow as tf

    from hierattn.models.siglip.text import TextTower
    from hierattn.models.siglip.vision import ImageTower

ReadTokens = Callable[[np.ndarray], list[Any]]
#: The branch that holds a picture's vector, and that vector's name among an extractor's regions.
BRANCH, VECTOR = "match", "match_features"
TEXT_TOWER = "SigLIP's text tower"
#: Texts that the engine reads together.
TEXTS_TOGETHER = 8
#: Texts between two updates of a progress bar.
TEXTS_AT_ONCE = 64
#: The text tower's int8 is calibrated on these.
CALIBRATION_TEXTS = (
    "A brown dog runs across a field with a ball in its mouth.",
    "two people sitting at a table in a restaurant",
    "A red bus on a city street at night, beside a tall building.",
    "a child",
    "A woman in a blue dress is holding an umbrella while she walks past three parked cars and a small shop.",
    "A plate of rice and vegetables.",
    "a man rides a wave on a surfboard",
    "An old photograph of boats in a harbour.",
)


class Matcher:
    def __init__(self, precision: str | None = None) -> None:
        """Only `match` may compute in int8. For all else, int8 means the best of the other precisions."""
        fixed = precision if precision in ("float32", "bfloat16") else None
        self.precision = fixed or best_precision()
        self._matches_in_int8 = not fixed and best_precision(allows_int8=int8_is_quicker()) == "int8"
        self.identity = {"kind": "siglip_vector", "precision": self.precision, **SIGLIP_BASE.identity()}
        self._cache, self._is_on_engine = (
            FeatureCache(self.identity),
            runs_on_engine(GridEncoder("siglip"), self.precision),
        )

    @functools.cached_property
    def _checkpoint(self) -> WeightsFile:
        return WeightsFile(SIGLIP_BASE.file(WEIGHTS))

    def _image_tower(self, precision: str) -> "ImageTower":
        import_tensorflow_quietly()
        from hierattn.models.precision import Precision
        from hierattn.models.siglip.vision import ImageTower

        return ImageTower(self._checkpoint, Precision.named(precision))

    def _text_tower(self, precision: str) -> "TextTower":
        import_tensorflow_quietly()
        from hierattn.models.precision import Precision
        from hierattn.models.siglip.text import TextTower

        return TextTower(self._checkpoint, Precision.named(precision))

    @functools.cached_property
    def picture_extractor(self) -> Extractor:
        runner = open_runner(self.identity, self.precision, self._image_tower, self._is_on_engine, BATCH)
        return Extractor({BRANCH: runner}, caches={BRANCH: self._pictures})

    @functools.cached_property
    def _pictures(self) -> FeatureCache:
        return FeatureCache(self.identity | {"kind": "siglip_picture"})

    @functools.cached_property
    def text_tower(self) -> "TextTower":
        return self._text_tower(self.precision)

    @functools.cached_property
    def tokenizer(self) -> TextTokenizer:
        length = len(self._checkpoint["text_model.embeddings.position_embedding.weight"])
        return TextTokenizer(SIGLIP_BASE.file(TOKENIZER), length)

    def _trace_text(self, tower: "TextTower") -> Graph:
        import tensorflow as tf

        read = tf.function(lambda tokens: [tower.call(tokens)], autograph=False)
        return Graph(
            read.get_concrete_function(tf.TensorSpec([None, tower.length], tf.int32)),
            [self.tokenizer(["a dog", "two cats"])],
            examples=[self.tokenizer([text]) for text in CALIBRATION_TEXTS],
            model=tower,
        )

    def _text_tower_on_engine(self, precision: str) -> ReadTokens | None:
        """It is None if the engine cannot run the tower."""
        return engine().open_graph(
            TEXT_TOWER, self.identity, precision, lambda: self._trace_text(self._text_tower("float32"))
        )

    @functools.cached_property
    def _read(self) -> ReadTokens:
        on_engine = self._text_tower_on_engine(self.precision) if self._is_on_engine else None
        return on_engine or self._trace_text(self.text_tower)

    @functools.cached_property
    def _read_quickly(self) -> ReadTokens:
        in_int8 = self._text_tower_on_engine("int8") if self._matches_in_int8 else None
        return in_int8 or self._read

    def _vectors(self, read: ReadTokens, texts: Sequence[str]) -> np.ndarray:
        distinct, places = np.unique(self.tokenizer(texts), axis=0, return_inverse=True)
        groups = (distinct[start : start + TEXTS_TOGETHER] for start in range(0, len(distinct), TEXTS_TOGETHER))
        return np.concatenate([read(group)[0] for group in groups])[places.reshape(-1)]

    def text_vectors(self, texts: Sequence[str]) -> np.ndarray:
        """`[texts, width]` unit vectors. Each distinct text is read once."""
        return self._vectors(self._read, texts)

    def match(self, image_vector: np.ndarray, texts: Sequence[str]) -> np.ndarray:
        """Each text's logit for one picture. It is for choosing among texts, since int8 moves it by about 0.1."""
        return self.logits(self._vectors(self._read_quickly, texts) @ image_vector.astype(np.float32))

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

    def reader(self, vocabulary: Vocabulary) -> "Callable[[tf.Tensor], tf.Tensor]":
        """A function for graphs, from a captioner's ids `[rows, T]` to the unit vectors of the decoded captions."""
        import tensorflow as tf

        tokenizer, tower = self.tokenizer, self.text_tower

        def spell(tokens: np.ndarray) -> np.ndarray:
            return tokenizer([vocabulary.decode(row) for row in tokens])

        def read(tokens: tf.Tensor) -> tf.Tensor:
            ids = tf.numpy_function(spell, [tokens], tf.int32, stateful=False)
            return tower.each_distinct_once(tf.ensure_shape(ids, [None, tower.length]))

        return read

    def stream_image_vectors(self, paths: Sequence[Path]) -> Iterator[np.ndarray | UserError]:
        """Each picture's unit vector, or its error. Only pictures that the cache lacks are opened."""
        known = [self._pictures.get_by_file(path) for path in paths]
        missing = [path for path, found in zip(paths, known, strict=True) if not found]
        extracted = self.picture_extractor.stream(missing, shown=1) if missing else iter(())
        for found in known:
            if not found:
                if isinstance(result := next(extracted), UserError):
                    yield result
                    continue
                found = result.regions
            yield found[VECTOR][0].astype(np.float32)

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
