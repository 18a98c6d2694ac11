"""Times one program of programs.py: on Partita as a job of 2 ranks, or on JAX with both cores."""

import json
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np

from benchmarks.irregular.programs import Library, workloads


def _timed(call: Callable[[], Any]) -> dict[str, float]:
    times = []
    for _ in range(9):  # In the first calls the inputs are still being placed.
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return {"seconds": median(times[4:]), "mean": float(np.asarray(result).mean())}


def _on_partita(name: str) -> dict[str, float] | None:
    import partita as pt
    from partita import communication, ops

    pt.set_auto_parallel_context(parallel_mode="auto_parallel")
    library = Library(
        pt.while_loop, pt.fori_loop, lambda u: ops.pad(u, (1, 1, 1, 1)), ops.unsorted_segment_sum,
        ops.select, ops.exp, ops.log, lambda _, shape: ops.rand(shape),
    )  # fmt: skip
    program, arrays = workloads()[name]
    function, tensors = (
        pt.jit(lambda *given: program(library, *given)),
        list(map(pt.Tensor, arrays)),
    )
    figures = _timed(lambda: function(*tensors))
    return figures if communication.get_rank() == 0 else None


def _on_jax(name: str) -> dict[str, float]:
    import jax
    import jax.numpy as jnp

    def uniform(turn: Any, shape: Any) -> Any:
        return jax.random.uniform(jax.random.fold_in(jax.random.key(0), turn), shape, jnp.float32)

    jax.config.update("jax_enable_x64", True)
    library = Library(
        jax.lax.while_loop, jax.lax.fori_loop, lambda u: jnp.pad(u, 1), jax.ops.segment_sum,
        jnp.where, jnp.exp, jnp.log, uniform,
    )  # fmt: skip
    program, arrays = workloads()[name]
    function, given = (
        jax.jit(lambda *given: program(library, *given)),
        list(map(jnp.asarray, arrays)),
    )
    return _timed(lambda: function(*given).block_until_ready())


if __name__ == "__main__" and (
    figures := {"partita": _on_partita, "jax": _on_jax}[sys.argv[1]](sys.argv[2])
):
    print(json.dumps(figures))
