"""MindSpore spreads its names over many modules, which here are other paths to a few."""

import sys

_PATHS = {
    "common": "common.api common.parameter common.tensor graph graph.api",
    "common.dtype": "dtype",
    "communication": "communication.management",
    "parallel": "parallel._utils parallel.shard",
    "nn": """nn.cell nn.layer nn.layer.activation nn.layer.basic nn.layer.conv
        nn.layer.embedding nn.layer.normalization nn.layer.pooling nn.learning_rate_schedule nn.loss
        nn.loss.loss nn.metrics nn.optim nn.optim.adafactor nn.optim.adam nn.optim.lamb
        nn.optim.momentum nn.wrap nn.wrap.cell_wrapper nn.wrap.grad_reducer nn.wrap.loss_scale""",
    "ops": """ops.auto_generate ops.composite ops.function ops.functional ops.operations
        ops.operations.array_ops ops.operations.comm_ops ops.operations.math_ops
        ops.operations.nn_ops ops.primitive""",
    "train": "train.callback train.metrics train.model train.serialization",
    "amp": "train.amp train.loss_scale_manager",
}


def add_other_paths() -> None:
    root = __name__.rpartition(".")[0]
    for target, paths in _PATHS.items():
        for path in paths.split():
            parent, _, name = f"{root}.{path}".rpartition(".")
            module = sys.modules[f"{root}.{path}"] = sys.modules[f"{root}.{target}"]
            vars(sys.modules[parent]).setdefault(name, module)  # `parallel.shard` is a function.
