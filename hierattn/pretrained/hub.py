"""Files of a pinned revision on huggingface.co, or the copies in HIERATTN_MODELS on a computer that is offline."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from hierattn import files
from hierattn.errors import DownloadError, UserError

WEIGHTS = "model.safetensors"


@dataclass(frozen=True)
class Repository:
    name: str
    revision: str
    digest: str  # Of the weights at that revision.
    needed: tuple[str, ...] = (WEIGHTS,)

    def copy(self) -> Path | None:
        folder = os.environ.get("HIERATTN_MODELS")
        return path if folder and (path := Path(folder).expanduser() / self.name).is_dir() else None

    def file(self, name: str) -> Path:
        if folder := self.copy():
            if not (folder / name).is_file():
                raise UserError(f"{folder} lacks {name}; it needs {', '.join(self.needed)}")
            return folder / name
        import huggingface_hub

        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # Its retries and its advice about tokens.
        try:
            return Path(huggingface_hub.hf_hub_download(self.name, name, revision=self.revision))
        except Exception as error:
            raise DownloadError(
                f"cannot download {self.name} ({type(error).__name__}). On another computer, fetch "
                f"{', '.join(self.needed)} from https://huggingface.co/{self.name}/tree/{self.revision}; put them in "
                f"DIR/{self.name}/ and set the environment variable HIERATTN_MODELS=DIR"
            ) from error

    def other_weights(self) -> str | None:
        """The digest of the local copy's weights, if they are not those of the revision."""
        if self.copy() is None:
            return None
        (digest,) = files.content_digests([self.file(WEIGHTS)]).values()
        return None if digest == self.digest else digest
