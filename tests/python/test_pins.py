"""Seeded properties of pins, over every operator: they hold at any size, and their hints work."""

import ast
import random
import re

import numpy as np
import partita as pt
import pytest
from arrays import distinct
from networks import Of, expect, on_ranks
from op_rows import ROWS, by_torch
from partita import ops

pytestmark = pytest.mark.filterwarnings("ignore:.*gather")
RANKS = 4


def arrays_in(args):
    for arg in args:
        if isinstance(arg, tuple):
            yield from arrays_in(arg)
        elif isinstance(arg, np.ndarray):
            yield arg


def run(row, args, strategy=None):
    kind, settings, *_ = row
    result = Of(lambda: getattr(ops, kind)(**settings).shard(strategy)(*args))()
    return [each.asnumpy() for each in (result if isinstance(result, tuple) else (result,))]


def hint_of(error):
    found = re.search(r"(?:as in|give it the form) (\(.*\))$", str(error))
    return found and ast.literal_eval(found[1])


def form_of(row, args):
    """The operator's strategy that cuts nothing, as its error gives it."""
    with pytest.raises(pt.StrategyError) as error:
        run(row, args, ((1,) * 9,) * 9)
    return hint_of(error.value)


def expect_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, 1e-4, 1e-4, strict=True)


def shrunk(args, old, new):
    """Every dimension of the size `old` gets the size `new`."""
    if isinstance(args, tuple):
        return tuple(shrunk(arg, old, new) for arg in args)
    if not isinstance(args, np.ndarray):
        return args
    return args[tuple(slice(new if size == old else None) for size in args.shape)]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_each_hint_works_when_pasted(row):
    on_ranks(RANKS)
    args, dice = row[3], random.Random(row[0])
    form, expected = form_of(row, args), run(row, args)
    expect_same(run(row, args, form), expected)
    for _ in range(3):
        strategy = tuple(tuple(dice.choice([1, 1, 2, 4]) for _ in dims) for dims in form)
        try:
            results = run(row, args, strategy)
        except pt.StrategyError as error:
            if not (hint := hint_of(error)):
                assert "does not divide the 4 ranks" in str(error)
                continue
            results = run(row, args, hint)
        expect_same(results, expected)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_a_pin_that_plans_at_one_size_plans_at_every_size_down_to_1(row):
    on_ranks(RANKS)
    args = row[3]
    form = form_of(row, args)
    for dim, size in enumerate(next(arrays_in(args), np.empty(())).shape):
        if not form or dim >= len(form[0]):
            continue
        strategy = (tuple(RANKS if d == dim else 1 for d in range(len(form[0]))), *form[1:])
        try:
            run(row, args, strategy)
        except pt.StrategyError as error:
            strategy = hint_of(error)
        for smaller in range(size - 1, 0, -1):
            fewer = shrunk(args, size, smaller)
            try:
                expected = run(row, fewer)
            except (ValueError, RuntimeError):  # The settings or the indices need the old size.
                continue
            # These two would drop or stretch the dimension, and then have no loop over it to cut.
            if row[0] not in ("Squeeze", "BroadcastTo") or smaller > 1:
                expect_same(run(row, fewer, strategy), expected)


def test_a_batch_of_1_can_be_cut_before_a_reshape():
    on_ranks(4)
    x = distinct((1, 8))
    expect(ops.Reshape().shard(((4, 1),))(x, (1, 2, 4)), x.reshape(1, 2, 4))


def test_an_operators_parts_do_not_show_through_its_pin():
    on_ranks(4)
    x, rows = distinct((8, 8)), ((4, 1),)
    for result, expected in [
        (ops.ReduceLogSumExp(True).shard(rows, rows)(x, 0), by_torch("logsumexp", x, 0, True)),
        (ops.Tile().shard(rows, ((1, 4),))(x, (2, 3)), np.tile(x, (2, 3))),
        (ops.Einsum("ij,ik->jk").shard(rows * 2, rows)((x, x)), x.T @ x),
    ]:
        expect(result, expected)
        assert np.prod(result.layout.pieces) == 4
    on_ranks(8)
    image, slopes = distinct((2, 4, 3, 3)), distinct(4)
    result = ops.PReLU().shard(((2, 4, 1, 1), (4,)))(image, slopes)
    expect(result, by_torch("prelu", image, slopes))
