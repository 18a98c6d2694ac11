"""Times the workloads in one setting of one engine, and prints a line of JSON.

Inputs are placed beforehand, and results stay where they are computed.
"""

import functools
import json
import sys
import time
from collections.abc import Callable
from statistics import median
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from benchmarks.arrays.programs import WORKLOADS, Workload


class Engine(NamedTuple):
    place: Callable[[Any], Any]
    prepare: Callable[[Callable[..., Any]], Callable[..., Any]]  # The result computes and waits.
    read: Callable[[Any], Any] = np.asarray
    prints: bool = True


def _numpy(_: str) -> Engine:
    return Engine(np.asarray, lambda program: functools.partial(program, np))


def _partita(setting: str) -> Engine:
    import partita as pt
    import partita.array as xp

    def prepare(program: Callable[..., Any]) -> Callable[..., Any]:
        function = functools.partial(program, xp)
        planned = pt.jit(function) if setting == "jit" else function
        return lambda *given: pt.Tensor(planned(*given))

    def place(x: Any) -> Any:
        return xp.asarray(pt.Tensor.from_function(x.shape, x.dtype, x.__getitem__))

    return Engine(place, prepare, prints=pt.communication.get_rank() == 0)


def _jax(setting: str) -> Engine:
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_num_cpu_devices", int(setting[0]))
    mesh = jax.sharding.Mesh(jax.devices(), "rows")

    def place(x: Any) -> Any:
        rows = jax.sharding.PartitionSpec("rows" if x.size > 10**5 else None)
        return jax.device_put(x, jax.sharding.NamedSharding(mesh, rows))

    def prepare(program: Callable[..., Any]) -> Callable[..., Any]:
        function = jax.jit(functools.partial(program, jax.numpy))
        return lambda *given: function(*given).block_until_ready()

    return Engine(place, prepare)


def _dask(setting: str) -> Engine:
    import dask.array as da

    def place(x: Any) -> Any:
        rows = x.shape[0] // int(setting.split()[0]) if x.size > 10**5 else -1
        return da.from_array(x, (rows, *[-1] * (x.ndim - 1))).persist()

    def solve(a: Any, b: Any) -> Any:
        return da.linalg.solve(a.rechunk(a.chunksize[0]), b.rechunk((a.chunksize[0], -1)))

    def whole_axes(transform: Any) -> Any:
        return lambda x: transform(x.rechunk(-1))

    spelled = {
        "linalg": SimpleNamespace(svd=lambda x, **_: da.linalg.svd(x), solve=solve),
        "fft": SimpleNamespace(rfftn=whole_axes(da.fft.rfftn), irfftn=whole_axes(da.fft.irfftn)),
    }
    m = SimpleNamespace(**vars(da) | spelled)
    return Engine(place, lambda program: lambda *given: program(m, *given).persist())


def _heat(setting: str) -> Engine:
    import heat as ht

    def place(x: Any) -> Any:
        is_cut = setting == "2 processes" and (x.size > 10**5 or x.shape[-1] == 1)
        return ht.array(x, ht.float64, split=0 if is_cut else None)

    m = SimpleNamespace(**vars(ht) | {"sort": lambda x: _first(ht.sort(x))})
    return Engine(
        place,
        lambda program: functools.partial(program, m),
        lambda x: x.numpy(),
        ht.MPI_WORLD.rank == 0,
    )


def _first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


ENGINES = {"NumPy": _numpy, "Partita": _partita, "JAX": _jax, "Dask": _dask, "Heat": _heat}


def measure(engine: Engine, workload: Workload, calls: int) -> dict[str, Any]:
    function, inputs = engine.prepare(workload.program), list(map(engine.place, workload.inputs()))
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        result = function(*inputs)
        times.append(time.perf_counter() - start)
    values = engine.read(result).ravel()
    return {"seconds": median(times[calls // 2 :]), "sample": values[:: values.size // 50].tolist()}


def main(name: str, setting: str, workload: str, calls: str) -> None:
    engine = ENGINES[name](setting)
    figures = measure(engine, WORKLOADS[workload], int(calls))
    if engine.prints:
        print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
