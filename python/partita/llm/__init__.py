"""Language models, from GGUF files and Hugging Face folders. This needs the extra `llm`."""

from partita.llm._model import Model, load
from partita.llm._tuning import LoRA

__all__ = ["LoRA", "Model", "load"]
