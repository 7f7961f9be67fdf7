"""From a checkpoint of Yan et al.'s released TensorFlow 1 code to our weights."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from hierattn.config.models import HierarchicalSettings
from hierattn.models.base import Dimensions
from hierattn.system.errors import UserError


def read_checkpoint(prefix: str) -> dict[str, np.ndarray]:
    """Accepts the prefix, any one of its files, or a folder with a single checkpoint or a `checkpoint` file."""
    path = Path(prefix)
    if path.is_dir():
        indexes = list(path.glob("*.index"))
        prefix = str(indexes[0].with_suffix("")) if len(indexes) == 1 else tf.train.latest_checkpoint(prefix) or prefix
    elif path.suffix in (".index", ".meta") or path.suffix.startswith(".data-"):
        prefix = str(path.with_suffix(""))
    try:
        reader = tf.train.load_checkpoint(prefix)
        return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map() if "/Adam" not in name}
    except (tf.errors.OpError, ValueError, RuntimeError, IndexError):
        raise UserError(
            f"{prefix} is not a whole TensorFlow checkpoint (it needs {prefix}.index and .data-*)"
        ) from None


def convert(variables: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    def theirs(name: str) -> np.ndarray:
        if f"generator/{name}" not in variables:
            raise UserError(f"this is not a checkpoint of the authors' code: it lacks generator/{name}")
        return variables[f"generator/{name}"]

    ours = {"embedding": theirs("word_embedding/w_e")}
    ours |= {f"output/{name}": theirs(f"logits/{name}") for name in ("w_dh", "b_dh", "w_ctx2out", "w_out", "b_out")}
    for branch, suffix in (("global", ""), ("local", "_detect")):
        for part, scope, names in (
            ("initial", "initial_lstm", ("w_h", "b_h", "w_c", "b_c")),
            ("attention", "project", ("w_f",)),
            ("attention", "attention", ("w_a", "b_a", "w_att")),
            ("gate", "selector", ("w_s", "b_s")),
        ):
            ours |= {f"{branch}/{part}/{name}": theirs(f"{scope}{suffix}/{name}") for name in names}
        ours[f"{branch}/lstm/b"] = theirs(f"lstm{suffix}/basic_lstm_cell/bias")
        heights = {"w_word": ours["embedding"].shape[1], "w_context": len(ours[f"{branch}/attention/w_f"])}
        if branch == "local":
            heights["w_global"] = len(ours["global/attention/w_a"])
        blocks = np.split(theirs(f"lstm{suffix}/basic_lstm_cell/kernel"), np.cumsum(list(heights.values())))
        ours |= {f"{branch}/lstm/{name}": block for name, block in zip([*heights, "w_hidden"], blocks, strict=True)}
    return ours


def sizes_of(weights: Mapping[str, np.ndarray]) -> tuple[HierarchicalSettings, Dimensions]:
    (units, global_width), (local_units, local_width) = (
        weights[f"{b}/attention/w_a"].shape for b in ("global", "local")
    )
    words, embedding = weights["embedding"].shape
    model = HierarchicalSettings(embedding=embedding, units=units, local_units=local_units)
    return model, Dimensions(words, {"global": global_width, "local": local_width})
