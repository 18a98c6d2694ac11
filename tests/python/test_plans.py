"""What the search makes of programs that are not transformers, and what a plan says of itself."""

import inspect
import json
import subprocess
import sys

import numpy as np
import partita as pt
import pytest
from arrays import distinct
from benchmarks.plans.compare import bytes_of_a_step, least_bytes_of_expert
from benchmarks.plans.programs import PROGRAMS, Expert, start
from job import ROOT
from networks import Of, expect, on_ranks
from partita import ops


def rolled(u):
    def shifted(u, axis, by):
        before = (slice(None),) * axis
        return ops.concat([u[(*before, slice(-by, None))], u[(*before, slice(None, -by))]], axis)

    return u + 0.2 * (sum(shifted(u, axis, by) for axis in (0, 1) for by in (1, -1)) - 4 * u)


def padded(u):
    p = ops.pad(u, (1, 1, 1, 1), mode="circular")
    return u + 0.2 * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u)


def by_numpy(u):
    return u + 0.2 * (sum(np.roll(u, by, axis) for axis in (0, 1) for by in (1, -1)) - 4 * u)


def repeated(function, times):
    return lambda u: u if times == 0 else repeated(function, times - 1)(function(u))


def unread(*shape):
    def block(at):
        return np.zeros([part.stop - part.start for part in at])

    return pt.Tensor.from_function(shape, np.float64, block)


def moved(plan):
    return sum(int(transfer["bytes"]) for transfer in plan.to_dict()["transfers"])


@pytest.mark.parametrize("steps", [1, 10])
@pytest.mark.parametrize("stencil", [rolled, padded])
def test_a_stencil_moves_only_halos_and_no_rank_holds_the_grid(stencil, steps):
    on_ranks(8, "auto_parallel")
    grid = unread(4096, 4096)
    plan = Of(repeated(stencil, steps)).compile(grid)
    assert moved(plan) <= 1.25 * steps * 8 * 2 * grid[0].nbytes
    assert np.prod(grid.layout.pieces) == 8
    assert int(plan.to_dict()["peak_memory_bytes"]) < 4096 * 4096 * 8


@pytest.mark.parametrize(("shape", "ranks"), [((301, 257), 7), ((640, 90), 6), ((3, 4000), 16)])
@pytest.mark.parametrize("stencil", [rolled, padded])
def test_a_stencil_in_a_loop_has_numpys_values_and_soon_plans_no_more(stencil, shape, ranks):
    on_ranks(ranks, "auto_parallel")
    step, first = Of(stencil), distinct(shape, np.float64)
    u = repeated(step, 3)(pt.Tensor(first))
    with pt.profile() as profile:
        u = repeated(step, 3)(u)
    assert profile.plans_made == 0 and profile.bytes_received < first.nbytes / 2
    expect(u, repeated(by_numpy, 6)(first))


def test_a_cube_on_many_ranks_is_cut_in_blocks():
    def step(u):
        p = ops.pad(u, (1,) * 6)
        inner = [slice(1, -1)] * 3
        sides = (slice(None, -2), slice(2, None))
        return sum(p[(*inner[:d], side, *inner[d + 1 :])] for d in range(3) for side in sides)

    on_ranks(512, "auto_parallel", memory_limit="1GiB")
    plan = Of(lambda: repeated(step, 2)(ops.rand((2048,) * 3, seed=1))).compile()
    pieces = plan.to_dict()["ops"][-1]["in_strategy"][0]
    assert min(pieces) > 1 and max(pieces) <= 16 and np.prod(pieces) == 512


@pytest.mark.long
@pytest.mark.parametrize("ranks", [2, 16])
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_search_moves_little_more_than_an_expert_on_few_and_many_ranks(name, ranks):
    assert bytes_of_a_step(name, ranks, Expert(False)) <= 1.5 * least_bytes_of_expert(name, ranks)


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_search_moves_little_more_than_an_expert_and_gives_the_same_values(name):
    received, values = [], []
    for pins in False, True:
        step = start(name, 6, Expert(pins))
        with pt.profile() as profile:
            result = step()
        received.append(profile.bytes_received)
        values.append(result.asnumpy())
    assert received[0] <= 1.5 * received[1]
    np.testing.assert_allclose(*values, atol=5e-3 * np.abs(values[1]).max())


@pytest.mark.parametrize(
    ("graph", "length"),
    [("dense net", 300), ("DenseNet-201", 201), ("recurrent net", 300), ("unrolled training", 300)],
)
def test_graphs_that_share_values_widely_get_a_plan_and_a_bound_in_little_memory(graph, length):
    words = [sys.executable, "-m", "benchmarks.entangled", graph, str(length)]
    *_, mebibytes, claim = json.loads(subprocess.check_output(words, cwd=ROOT / "scripts"))
    assert "best" in claim and mebibytes < 300


def test_a_plan_is_not_called_proven_if_cuts_were_left_untried():
    net = Of(lambda x: ops.relu(x))
    on_ranks(12, "auto_parallel")
    assert str(net.compile(unread(4096, 4096))).rstrip().endswith("proven best")
    on_ranks(720, "auto_parallel")  # It has 28 meshes of two axes.
    assert str(net.compile(unread(4096, 4096))).rstrip().endswith("the best of the cuts tried")


def test_a_plan_names_each_operators_line_and_the_line_that_moves_most():
    def construct(x):
        by_rows = ops.Exp().shard(((4, 1),))(x)
        return ops.Neg().shard(((1, 4),))(by_rows)

    on_ranks(4)
    first = inspect.getsourcelines(construct)[1] + 1
    plan = Of(construct).compile(unread(1024, 1024))
    sources = [op["source"] for op in plan.to_dict()["ops"]]
    assert sources == [f"{__file__}:{first}", f"{__file__}:{first + 1}"]
    assert f"test_plans.py:{first}\n" in str(plan)
    assert f"{__file__}:{first + 1} moves 6 MiB: the all_to_all of " in str(plan)


def test_a_gradient_has_the_line_of_its_operator():
    def loss(x):
        return ops.sin(x).sum()

    operators = Of(pt.grad(loss)).compile(np.ones(3, np.float32)).to_dict()["ops"]
    (cosine,) = [op for op in operators if op["type"] == "Cos"]
    assert cosine["source"] == f"{__file__}:{inspect.getsourcelines(loss)[1] + 1}"
