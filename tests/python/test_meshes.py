"""Gathers and sums by owner."""

import numpy as np
import partita as pt
import pytest
from arrays import distinct
from benchmarks.irregular import mesh
from networks import expect, on_ranks
from partita import ops


def by_owner(function, *args):
    return [op["type"] for op in function.compile(*args).to_dict()["ops"] if "exchange" in op]


@pytest.mark.parametrize("seed", range(24))
def test_a_pinned_gather_and_its_gradient_are_right_for_any_indices(seed):
    rng = np.random.default_rng(seed)
    members, others = rng.choice([2, 3, 5]), rng.choice([1, 2])
    on_ranks(members * others)
    outer, rows, count, width = (
        rng.choice(sizes) for sizes in ([1, 3], [2, 41, 3000], [1, 7, 9000], [1, 40])
    )
    layout = pt.Layout((members, others), ("owner", "other"))
    gather = ops.Gather().shard((layout("None", "owner", "other"), layout("owner", "None")))
    table = distinct((outer, rows, width), rng.choice([np.float32, np.float64]))
    function = pt.value_and_grad(lambda x, i: ops.square(gather(x, i, 1)))
    for _ in range(2):
        indices = rng.integers(-rows, rows, (count, 2)).astype(np.int32 if seed % 2 else np.int64)
        for _ in range(2):
            y, gradient = function(table, indices)
            counts = np.bincount(indices.ravel() % rows, minlength=rows)[:, None].astype(
                table.dtype
            )
            expect(y, table[:, indices] ** 2)
            np.testing.assert_allclose(gradient.asnumpy(), 2 * table * counts, 1e-3)
    assert by_owner(function, table, indices) == ["Gather", "SumAt"]


def test_a_bad_index_on_one_rank_is_one_error_and_the_next_call_works():
    on_ranks(4)
    table, indices = distinct((40, 3)), np.arange(40)[::-1].copy()
    function = pt.jit(lambda x, i: ops.Gather().shard(((4, 1), (4,)))(x, i))
    for _ in range(2):
        with pytest.raises(ValueError, match=r"index 77 is out of range .*rank 1"):
            function(table, np.where(indices == 25, 77, indices))
    expect(function(table, indices), table[::-1])
    assert by_owner(function, table, indices) == ["Gather"]


def test_the_pattern_is_found_once_and_the_bits_repeat():
    on_ranks(5)
    rng = np.random.default_rng(0)
    values, segments = rng.standard_normal((5000, 4), np.float32), rng.integers(100, size=5000)
    function = pt.jit(
        lambda x, i: ops.UnsortedSegmentSum().shard(((5, 1), (5,)), ((5, 1),))(x, i, 100)
    )
    moved, results = [], set()
    for _ in range(3):
        with pt.profile() as profile:
            result = function(values, segments)
        moved.append(profile.bytes_received)
        results.add(result.asnumpy().tobytes())
    rows, flags = 5 * 80, 5 * 3 * 16
    assert len(results) == 1 and moved[0] > moved[1] == moved[2] == rows * 16 + flags


@pytest.mark.parametrize("ranks", [6, 8])
@pytest.mark.parametrize(("name", "halos"), [("step", 1), ("step and gradient", 2)])
def test_a_network_on_a_mesh_moves_its_halo_and_holds_its_share(ranks, name, halos):
    side = 250
    alone, cut = (mesh.measure(mesh.functions()[name], side, count) for count in (1, ranks))
    assert 0 < cut.moved < 1.25 * halos * mesh.halo_bytes(*mesh.triangles(side), side * side, ranks)
    assert cut.peak < 1.5 * alone.peak / ranks
    for got, wanted in (
        zip(cut.results, alone.results, strict=True)
        if halos == 2
        else [(cut.results, alone.results)]
    ):
        np.testing.assert_allclose(
            got.asnumpy(), wanted.asnumpy(), 1e-3, 1e-4 * abs(wanted.asnumpy()).max()
        )


SPELLINGS = {
    "nd": lambda x, e: ops.tensor_scatter_add(x, e[1][:, None], ops.gather_nd(x, e[0][:, None])),
    "elements": lambda x, e: ops.tensor_scatter_elements(
        x, ops.broadcast_to(e[1][:, None], (e.shape[1], 3)), x[e[0]], reduction="add"
    ),
    "sparse": lambda x, e: (
        x + ops.sparse_dense_matmul(e[1], e[0], ops.fill(x.dtype, e.shape[1], 1), (len(x),) * 2, x)
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_of_a_scatter_can_work_by_owner(spelling):
    on_ranks(4, "auto_parallel")
    edges, x = np.stack(mesh.triangles(200)), distinct((40_000, 3))
    expected = x.copy()
    np.add.at(expected, edges[1], x[edges[0]])
    function = pt.jit(SPELLINGS[spelling])
    given = [pt.Tensor.from_function(a.shape, a.dtype, a.__getitem__) for a in (x, edges)]
    expect(function(*given), expected)
    assert by_owner(function, *given) == ["Gather", "SumAt"]
