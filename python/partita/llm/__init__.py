"""Language models, from GGUF files and Hugging Face folders. This needs the extra `llm`."""

from partita.llm._model import Model, load

__all__ = ["Model", "load"]
