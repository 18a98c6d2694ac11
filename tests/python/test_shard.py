"""Strategies on operators and on Cells."""

import inspect

import numpy as np
import partita as pt
import pytest
from arrays import distinct
from networks import UP, Mlp, Of, X, Y, expect, on_ranks, strategies
from partita import ops

MESH = pt.Layout((2, 4), ("dp", "mp"))


@pytest.mark.parametrize("mode", [pt.GRAPH_MODE, pt.PYNATIVE_MODE])
@pytest.mark.parametrize(
    ("inputs", "outputs", "layout"),
    [
        (((2, 1), (1, 4)), None, MESH("dp", "mp")),
        (((2, 4), (4, 1)), None, MESH("dp", None)),
        (((1, 8), (8, 1)), ((8, 1),), MESH(("dp", "mp"), None)),
        ((("*", 1), (1, 4)), None, MESH("dp", "mp")),
        ((MESH("mp", "None"), MESH("None", "dp")), None, MESH("mp", "dp")),
        (
            (MESH(None, "mp"), MESH("mp", None)),
            (MESH(None, ("mp", "dp")),),
            MESH(None, ("mp", "dp")),
        ),
    ],
)
def test_an_operator_runs_as_pinned(mode, inputs, outputs, layout):
    pt.set_context(mode=mode)
    on_ranks(8)
    result = Of(ops.MatMul().shard(inputs, outputs))(X, UP)
    expect(result, X @ UP)
    assert result.layout == layout


def test_ranks_that_are_left_over_repeat_the_calculation():
    on_ranks(16)
    x, b = distinct((64, 1, 32, 1)), distinct((64, 32), seed=1)
    squeeze, mul = ops.Squeeze().shard(((1, 1, 8, 1),)), ops.Mul().shard(((2, 8), (2, 8)))
    squeezed, product = Of(lambda x, b: (s := squeeze(x), mul(s, b)))(x, b)
    expect(product, x.squeeze() * b)
    for rank in range(16):
        np.testing.assert_array_equal(squeezed.local(rank), np.hsplit(x.squeeze(), 8)[rank // 2])


def test_a_strategy_that_cannot_be_planned_names_its_line():
    on_ranks(8)
    for strategy, cause in [
        (((2, 4), (2, 1)), "make them equal"),
        (((3, 1), (1, 1)), "does not divide the 8 ranks"),
        (((2, 4),), "give it the form"),
        (((0, 1), (1, 1)), "count below 1"),
        ((MESH("dp", None), pt.Layout(8, "all")(None, None)), "one Layout"),
    ]:
        line = inspect.currentframe().f_lineno + 2
        with pytest.raises(pt.StrategyError, match=cause) as error:
            Of(ops.MatMul().shard(strategy))(X, UP)
        assert str(error.value).startswith(f"{__file__}:{line}: ")
    assert issubclass(pt.StrategyError, RuntimeError)
    for malformed in [(2, 4), [(2, 4)], ((2.0, 4),), (MESH,)]:
        with pytest.raises(TypeError, match=r"as in \(\(2, 4\),\)"):
            ops.ReLU().shard(malformed)


@pytest.mark.parametrize(
    "make",
    [
        lambda: pt.Layout((2, 4), ("a",)),
        lambda: pt.Layout((2, 4), ("a", "a")),
        lambda: pt.Layout((0,), ("a",)),
        lambda: MESH("dp", "dp"),
        lambda: MESH("tp"),
    ],
)
def test_a_bad_layout_is_refused(make):
    with pytest.raises(ValueError):
        make()


def test_modes_that_ignore_pins_say_so_at_the_users_line():
    with pytest.warns(UserWarning, match="stand_alone ignores strategies") as warnings:
        expect(Mlp(((2, 1), (1, 4))).shard(((8, 1),))(X), Y)
    assert warnings[0].filename == __file__


@pytest.mark.parametrize("mode", [pt.GRAPH_MODE, pt.PYNATIVE_MODE])
def test_a_cell_is_pinned_at_its_edges_and_is_one_graph(mode):
    pt.set_context(mode=mode)
    on_ranks(8, "auto_parallel", search_mode="sharding_propagation")
    inner = Mlp().shard(((2, 1),), ((1, 4),), parameter_plan={"self.up": (1, 4)})
    net = Of(lambda x: inner(x=x + 0))
    for _ in range(2):
        result = net(pt.Tensor(X))
        expect(result, Y)
    assert result.layout.pieces == (1, 4) and inner.up.layout.pieces == (1, 4)
    assert inner.traces == 1
    assert strategies(inner.compile(X))["in_strategy[0]"] == [[2, 1]]


def test_a_function_is_pinned_like_a_cell():
    on_ranks(8, "auto_parallel")
    both = pt.shard(lambda x, n: (x * n, x.T), ((2, 4), None), (None, MESH("mp", "dp")))
    scaled, transposed = both(X, 3)
    expect(scaled, 3 * X)
    expect(transposed, X.T)
    assert transposed.layout == MESH("mp", "dp")
    net = Mlp()
    expect(pt.shard(net, (None,), parameter_plan={"down": (4, 1)})(X), Y)
    assert net.down.layout.pieces == (4, 1) and net.down.name == "down"
    with pytest.raises(pt.StrategyError, match=r"'dwn', but the Parameters are \['up', 'down'\]"):
        pt.shard(net, (None,), parameter_plan={"dwn": (4, 1)})(X)


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        (([3, 1, 1], None, None), ([1], None), "in_strategy should be a two-dimension tuple"),
        (((3, 1, 1), None, None), ([1], None),
         "Input numbers: 2 is not equal to in_strategy numbers: 3"),
        (((1, 1, 1), (3, 1)), ([1], None), "3 pieces, which does not divide device_num 8"),
        (((8, 1, 1), None), ([1], None),
         "Input dimension: 2 is not equal to in_strategy dimension: 3 at index 0"),
        (((8, 1), None), ([1], None), "out_strategy should be a two-dimension tuple"),
        (((8, 1), None), ((8,), None), "Output number: 1 is not equal to out_strategy number: 2"),
        (((8, 1), None), ((8,),),
         "Output dimension: 2 is not equal to out_strategy dimension: 1 at index 0"),
    ],
)  # fmt: skip
def test_a_cells_strategy_is_checked_in_order_at_the_first_call(inputs, outputs, message):
    on_ranks(8)
    net = Of(ops.mul).shard(inputs, outputs)
    with pytest.raises(pt.StrategyError, match=f"{__file__}:.*{message}"):
        net(X, X)
    with pytest.raises(TypeError, match="should be a tuple"):
        net.shard(list(inputs))
