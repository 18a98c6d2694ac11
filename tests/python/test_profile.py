"""pt.profile, on threads."""

import json

import numpy as np
import partita as pt
import pytest
from networks import Mlp, Of, X, Y, expect, on_ranks
from partita import ops


def test_it_counts_the_plans_that_were_made_and_the_bytes_that_they_say():
    on_ranks(4)
    net = Mlp(((1, 2), (2, 2)))
    with pt.profile() as first:
        y = net(X)
    with pt.profile() as later:
        net(X), net(X)
    with pt.profile() as reading:
        expect(y, Y)
    plan = net.compile(X).to_dict()
    planned = sum(int(transfer["bytes"]) for transfer in plan["transfers"])
    assert (first.plans_made, later.plans_made, reading.plans_made) == (1, 0, 0)
    assert later.bytes_received == 2 * first.bytes_received == 2 * planned > 0
    assert later.predicted_seconds == pytest.approx(2 * plan["predicted_seconds"])
    assert "MatMul" in str(later) and str(later).endswith("received, 0 plans made")


def test_profiles_nest_and_follow_a_change_of_ranks():
    with pt.profile() as outer:
        ops.relu(X[:5, :7])
        on_ranks(2)
        with pt.profile() as inner:
            ops.ReduceSum().shard(((2, 1),))(X, 0)
    assert outer.bytes_received == inner.bytes_received == 2 * X[0].nbytes
    assert "on 1 rank" in str(outer) and "on 1 rank" not in str(inner)


def test_the_trace_has_every_ranks_steps(tmp_path):
    on_ranks(3)
    with pt.profile(trace=tmp_path / "run.json"):
        Mlp(((1, 3), (3, 1)))(X)
    events = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    assert len({event["pid"] for event in events if event.get("cat") == "transfer"}) == 3


def test_a_trace_that_cannot_be_written_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="file"), pt.profile(trace=tmp_path / "file/run.json"):
        pytest.fail("the block has run")


def test_an_error_in_the_block_passes_through_and_ends_the_profile():
    on_ranks(2)
    with pytest.raises(ValueError, match="do not multiply"), pt.profile() as profile:
        ops.matmul(X, X)
    Of(ops.neg)(np.ones(3))
    assert profile.plans_made == 0 and "still running" not in str(profile)
