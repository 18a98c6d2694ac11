"""Runs an ONNX model twice over, on 4 ranks, and compares it with one rank."""

from pathlib import Path

import partita as pt
from partita import communication
from partita.common.initializer import Uniform, initializer

block = pt.load_onnx(Path(__file__).with_name("transformer_block.onnxtxt"))

# This model's weights are inputs. Each rank makes only its own part of them.
shapes = dict.fromkeys(["wq", "wk", "wv", "wo"], (256, 256))
shapes |= {"w_up": (256, 1024), "w_down": (1024, 256)}
weights = {name: initializer(Uniform(0.3), shape) for name, shape in shapes.items()}
x = initializer(Uniform(1), (8, 64, 256))

processes = communication.get_group_size()
pt.set_auto_parallel_context(
    parallel_mode="auto_parallel", device_num=processes if processes > 1 else 4
)
y = block(block(x, **weights), **weights)  # A result stays sharded, and feeds the next call.
pieces = y.layout.pieces

pt.set_auto_parallel_context(parallel_mode="stand_alone")
difference = float(abs(y - block(block(x, **weights), **weights)).max())

if communication.get_rank() == 0:
    print(f"the result is {y.shape}, cut {pieces}")
    print(f"largest difference from one rank: {difference:.1e}")
