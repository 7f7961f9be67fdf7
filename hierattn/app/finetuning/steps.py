"""The steps that the application adds to training."""

from hierattn.app.finetuning.copying import Copying
from hierattn.app.finetuning.refit import Refit
from hierattn.app.finetuning.reranking import Reranking
from hierattn.app.finetuning.shrinking import Shrinking

STEPS = [Shrinking(), Copying(), Reranking(), Refit()]
