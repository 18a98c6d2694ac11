"""What the files say of a model, whichever format they have."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from partita import _core
from partita.llm._files.rotary import Rotary


class Weight(NamedTuple):
    stored: _core.Stored
    format: str = ""  # The name of its quantised blocks, or empty for floats.

    def sizes(self) -> tuple[int, int]:
        """Of a matrix: its rows and columns."""
        rows, columns, *_ = self.stored.type.shape
        if not self.format:
            return rows, columns
        import gguf

        return rows, columns * gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[self.format]][0]


@dataclass(frozen=True)
class Description:
    """Architectures and weights have the names that GGUF gives them."""

    path: Path
    architecture: str
    weights: dict[str, Weight]
    layers: int
    heads: int
    key_heads: int
    head_size: int
    epsilon: float  # Of the normalisations.
    trained_context: int
    rotary: Rotary
    window: int = 0  # How many of the latest tokens a token attends to; 0 for all.
    chosen_experts: int = 0  # For each token; 0 if the model has none.
    rescales_shares: bool = True  # The chosen experts' shares are made to add up to 1.

    def __post_init__(self) -> None:
        """Memory is set aside by these sizes, so the weights must bear them out."""
        for name, heads in ("attn_q", self.heads), ("attn_k", self.key_heads):
            name = f"blk.{self.layers - 1}.{name}.weight"
            if self.weight(name).stored.type.shape[:1] != (heads * self.head_size,):
                raise ValueError(f"{self.path}: {name} is not {heads} heads of {self.head_size}")
        if self.heads % self.key_heads:
            raise ValueError(f"{self.path}: {self.heads} heads cannot share {self.key_heads} keys")
        if self.rotary.size % 2 or self.rotary.size > self.head_size:
            raise ValueError(
                f"{self.path}: heads of {self.head_size} cannot rotate {self.rotary.size}"
            )
        if not self.rotary.is_sound():
            raise ValueError(
                f"{self.path}: its rotary settings give frequencies that are not finite"
            )

    def weight(self, name: str) -> Weight:
        if name not in self.weights:
            raise ValueError(f"{self.path} lacks the weight {name}")
        return self.weights[name]

    @property
    def vocabulary(self) -> int:
        return self.weight("token_embd.weight").stored.type.shape[0]
