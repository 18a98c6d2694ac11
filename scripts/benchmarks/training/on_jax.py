"""JAX with the whole step under jit and its state donated, on one device or on two."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from benchmarks.peers.worker import Setting
from benchmarks.training.tasks import (
    BY_INPUTS,
    BY_OUTPUTS,
    CHECKED_STEPS,
    LEARNING_RATE,
    GptTask,
    StackTask,
    Task,
)


def start(rank: int, folder: Path) -> None:
    jax.config.update("jax_num_cpu_devices", 2)


def _dense(w: Any, name: str, x: Any) -> Any:
    y = x.reshape(-1, x.shape[-1]) @ w[f"{name}.weight"] + w.get(f"{name}.bias", 0)
    return y.reshape(*x.shape[:-1], -1)


def _norm(w: Any, name: str, x: Any) -> Any:
    return jax.nn.standardize(x, epsilon=1e-5) * w[f"{name}.gamma"] + w[f"{name}.beta"]


def _gpt(task: GptTask, w: Any, tokens: Any, following: Any) -> Any:
    x = w["words.embedding_table"][tokens] + w["places.embedding_table"]
    for block in (f"blocks.{i}" for i in range(task.layers)):
        normed = _norm(w, f"{block}.norm1", x)
        q, k, v = (
            _dense(w, f"{block}.{name}", normed).reshape(*tokens.shape, task.heads, -1)
            for name in ("query", "key", "value")
        )
        mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape)
        x = x + _dense(w, f"{block}.out", mixed)
        hidden = jax.nn.gelu(_dense(w, f"{block}.up", _norm(w, f"{block}.norm2", x)), False)
        x = x + _dense(w, f"{block}.down", hidden)
    logits = _norm(w, "norm", x).reshape(tokens.size, -1) @ w["words.embedding_table"].T
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), following.reshape(-1, 1), 1).mean()


def _stack(task: StackTask, w: Any, x: Any, target: Any) -> Any:
    for block in (f"blocks.{i}" for i in range(task.layers)):
        x = x + _dense(w, f"{block}.down", jax.nn.relu(_dense(w, f"{block}.up", x)))
    return jnp.square(x - target).mean()


def _step(loss_of: Callable[..., Any], state: Any, count: Any, batch: Any) -> Any:
    loss, gradients = jax.value_and_grad(loss_of)({k: s[0] for k, s in state.items()}, *batch)
    updated = {}
    for name, (w, m, v) in state.items():
        m, v = 0.9 * m + 0.1 * gradients[name], 0.999 * v + 0.001 * gradients[name] ** 2
        root = jnp.sqrt(1 - 0.999**count)
        rate = LEARNING_RATE * root / (1 - 0.9**count)
        updated[name] = w - rate * m / (jnp.sqrt(v) + 1e-8 * root), m, v
    return loss, updated


def _setting(task: Task, inputs: Any, place: Callable[[str], Any]) -> Setting:
    loss_of = partial(_gpt, task) if isinstance(task, GptTask) else partial(_stack, task)
    # Weights are [in, out], as is usual in JAX.
    weights = {k: w.T.copy() if k.endswith(".weight") else w for k, w in task.weights().items()}
    state = {k: jax.device_put((w, 0 * w, 0 * w), place(k)) for k, w in weights.items()}
    layouts = {name: place(name) for name in state}
    run = jax.jit(partial(_step, loss_of), donate_argnums=0, out_shardings=(None, layouts))
    batch, count = jax.device_put(task.batch(), inputs), 0.0

    def step() -> Any:
        nonlocal state, count
        count += 1
        loss, state = jax.block_until_ready(run(state, count, batch))
        return loss

    return Setting(
        step, lambda first: np.array([first, *(step() for _ in range(1, CHECKED_STEPS))])
    )


def settings(task: Task) -> dict[str, Setting]:
    mesh = Mesh(np.array(jax.devices()), ("x",))
    whole, rows, columns = (
        NamedSharding(mesh, PartitionSpec(*axes)) for axes in ((), ("x",), (None, "x"))
    )
    one = jax.sharding.SingleDeviceSharding(jax.devices()[0])

    def cut(name: str) -> Any:
        layer, part = name.split(".")[-2:]
        if layer in BY_OUTPUTS:
            return columns if part == "weight" else rows
        return rows if layer in BY_INPUTS and part == "weight" else whole

    return {
        "1 device": _setting(task, one, lambda _: one),
        "2 devices, rows cut": _setting(task, rows, lambda _: whole),
        "2 devices, weights cut": _setting(task, whole, cut),
    }
