"""Tracing, the cache of plans, and the two modes."""

import collections
import copy
import gc
import os
import pickle
import signal
import threading
import time
import weakref

import numpy as np
import partita as pt
import pytest
from arrays import distinct
from job import ROOT
from networks import DOWN, UP, Mlp, Of, X, Y, expect, on_ranks
from partita import nn, ops
from partita.common.api import _cell_graph_executor, _executor


@pytest.mark.parametrize("mode", [pt.GRAPH_MODE, pt.PYNATIVE_MODE])
@pytest.mark.parametrize("parallel_mode", list(pt.ParallelMode))
@pytest.mark.parametrize("ranks", [1, 3, 8])
def test_every_mode_gives_the_numbers_of_numpy(mode, parallel_mode, ranks):
    pt.set_context(mode=mode)
    on_ranks(ranks, parallel_mode)
    net = Mlp()
    for _ in range(2):
        expect(pt.Model(net).predict(pt.Tensor(X)), Y)
    assert net.traces == (1 if mode == pt.GRAPH_MODE else 2)


def test_a_signature_is_traced_once_and_a_float_is_not_part_of_it():
    on_ranks(2)
    net = Of(lambda x, scale=1.0, axis=0: (x * scale).sum(axis))
    calls = [
        ((X, 0.5), 1), ((X + 1, 2.5), 1), ((X, np.float64(3)), 1), ((X, 2), 2), ((X, 3), 3),
        ((X, True), 4), ((X, 1), 5), ((X[:3], 0.5), 6), ((X.astype(float), 0.1), 7),
        ((X, 0.5, (0, 1)), 8), ((X, 0.5, (1,)), 9), ((X, 2), 9),
    ]  # fmt: skip
    for args, traces in calls:
        expect(net(*args), np.asarray(net.function(*args), args[0].dtype))
        assert net.traces == traces, args
    expect(net(ops.Neg().shard(((1, 2),))(X), 0.5), -0.5 * X.sum(0))
    assert net.traces == 10
    expect(net(axis=1, scale=2.0, x=X), 2 * X.sum(1))


def test_arguments_and_results_may_be_nested():
    Pair = collections.namedtuple("Pair", "a b")
    net = Of(lambda p, more: {"sum": [p.a + more["c"][0]], "same": Pair(p.b, p.b), "n": 0.5})
    result = net(Pair(X, UP), more={"c": [2 * X]})
    expect(result["sum"][0], 3 * X)
    expect(result["same"].b, UP)
    assert result["n"] == 0.5 and Of(lambda x: None)(X) is None
    with pytest.raises(TypeError, match="neither traced nor compared"):
        Of(lambda x: x)({1})


def test_a_result_is_not_overwritten_by_later_calls():
    on_ranks(4)
    net = Of(lambda x: x + 1)
    results = [pt.Tensor(X)]
    for _ in range(4):
        results.append(net(results[-1]))
    for count, result in enumerate(results):
        expect(result, X + count)


def test_changes_reach_the_next_call():
    class Outer(nn.Cell):
        def __init__(self):
            super().__init__()
            self.layers, self.shift = [Mlp()], pt.Tensor(1.0)

        def construct(self, x):
            return self.layers[0](x) * (2 if self.layers[0].training else 1) + self.shift

    on_ranks(4)
    net = Outer()
    inner = net.layers[0]
    expect(net(X), Y + 1)
    net.shift = pt.Tensor(2.0)
    expect(net(X), Y + 2)
    expect(net.set_train()(X), 2 * Y + 2)
    inner.matmul.shard(((1, 1), (1, 4)))
    expect(net(X), 2 * Y + 2)
    assert inner.up.layout.pieces == (1, 4) and inner.traces == 4
    inner.down.set_data(-DOWN)
    expect(net.set_train()(X), -2 * Y + 2)
    inner.up *= 2
    expect(net(X), -4 * Y + 2)
    assert isinstance(inner.up, pt.Parameter) and inner.up.layout.pieces == (1, 4)
    assert inner.traces == 4
    on_ranks(8)
    expect(net(X), -4 * Y + 2)
    assert dict(net.parameters_and_names()).keys() == {"layers.0.up", "layers.0.down"}
    assert inner.up.name == "layers.0.up"


def test_a_change_reaches_a_cell_that_only_reads_its_member():
    net = Of(lambda x: x * net.member.gain)
    net.member = nn.Cell()
    for gain in 2, 3:
        net.member.gain = gain
        expect(net(X), gain * X)


def test_a_change_that_is_made_while_another_cell_is_traced_reaches_the_next_call():
    inner = Of(lambda x: x * inner.gain)
    inner.gain = 2
    expect(inner(X), 2 * X)
    Of(lambda x: setattr(inner, "gain", 3) or x + 1)(X)
    expect(inner(X), 3 * X)


@pytest.mark.parametrize("mode", [pt.GRAPH_MODE, pt.PYNATIVE_MODE])
def test_float_arguments_and_lists_of_tensors_give_the_same_in_both_modes(mode):
    pt.set_context(mode=mode)
    expect(Of(lambda x, rate: x * ops.exp(-rate))(X, 0.5), X * np.exp(np.float32(-0.5)))
    expect(Of(lambda x: ops.reduce_max([x, -x], 0))(X), np.abs(X))


def test_a_value_that_was_read_while_tracing_is_read_again_when_it_changes():
    gain = pt.Parameter(2.0)
    net = Of(lambda x: x * float(gain))
    expect(net(X), 2 * X)
    gain.set_data(3.0)
    expect(net(X), 3 * X)


def test_a_parameter_keeps_the_layout_of_its_first_plan():
    on_ranks(4)
    net = Mlp(((1, 1), (1, 4)))
    net.compile(X)
    assert net.up.layout.pieces == (1, 4)
    expect(Of(lambda x: ops.MatMul().shard(((1, 4), (4, 1)))(x, net.up))(X), X @ UP)
    expect(net.up + 1, UP + 1)
    assert net.up.layout.pieces == (1, 4)


def test_copies_are_independent():
    on_ranks(2)
    net = Mlp(((1, 1), (1, 2)))
    net(X)
    for twin in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        twin.down.set_data(-DOWN)
        expect(twin(X), -Y)
    twin = copy.copy(net)
    twin.down = pt.Parameter(2 * DOWN)
    expect(twin(X), 2 * Y)
    expect(net(X), Y)


def test_values_are_refused_while_tracing_and_allowed_in_pynative_mode():
    net = Of(lambda x: x if x.max() > 0 else -x)
    with pytest.raises(RuntimeError, match="PYNATIVE_MODE"):
        net(X)
    kept = []
    Of(kept.append)(X)
    with pytest.raises(RuntimeError, match="return it from construct"):
        kept[0] + 1
    mlp = Mlp()
    with pytest.raises(RuntimeError, match="Parameter cannot be changed"):
        Of(lambda: setattr(mlp, "up", mlp.up * 2))()
    pt.set_context(mode=pt.PYNATIVE_MODE)
    expect(net(pt.Tensor(X)), X)
    expect(net(pt.Tensor(X - 9)), 9 - X)


def test_a_plan_can_be_read():
    on_ranks(8, "auto_parallel")
    net = Mlp(((2, 1), (1, 4)))
    plan = net.compile(X)
    assert "MatMul" in str(plan) and "((2,1),(1,4))" in str(plan)
    assert plan.to_dict()["ranks"] == 8 and "pins it" in plan.explain("matmul")
    assert plan._repr_html_().count("<") == 2 and "matmul" in plan.to_html()
    net.set_auto_parallel()
    assert _executor is _cell_graph_executor and str(_executor.compile(net, X)) == str(plan)


def test_the_memory_limit_shards_the_weights():
    weight = pt.Parameter(distinct((512, 512)))
    net = Of(lambda x: x @ weight)
    x = distinct((64, 512))
    on_ranks(8, "auto_parallel", memory_limit="300KiB")
    assert int(net.compile(x).to_dict()["peak_memory_bytes"]) <= 300 * 1024
    assert weight.local(0).size == 512 * 512 // 8
    on_ranks(8, "auto_parallel", memory_limit=1000)
    with pytest.raises(ValueError, match="raise memory_limit"):
        net(x)


def test_many_large_plans_stay_right_when_some_give_up_their_memory():
    on_ranks(2)
    net = Of(lambda x, n: (x + n) * 2)
    x = distinct((1024, 512))
    for n in [*range(6), *range(6)]:
        expect(net(x, n), (x + n) * 2)
    assert net.traces == 6


def test_a_cell_is_freed_even_if_its_method_is_a_kernel():
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.op = ops.Custom(self.double, X.shape, pt.float32, "pyfunc")

        def double(self, x):
            return 2 * x

        def construct(self, x):
            return self.op(x)

    net = Net()
    expect(net(X), 2 * X)
    reference = weakref.ref(net)
    del net
    gc.collect()
    assert reference() is None


def test_threads_can_call_one_cell():
    on_ranks(3)
    net, results = Mlp(((1, 1), (1, 3))), {}

    def work(n):
        results[n] = [net(X * n).asnumpy() for _ in range(20)]

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for n in range(4):
        np.testing.assert_allclose(results[n], [Y * n] * 20, 1e-4, 1e-4)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_run_lets_other_threads_work_and_ctrl_c_ends_it(ranks):
    begun, ended = threading.Event(), []
    start = ops.Custom(lambda x: begun.set() or x, lambda s: s, pt.float32, "pyfunc")
    finish = ops.Custom(lambda x: ended.append(1) or x, lambda s: s, pt.float32, "pyfunc")

    def minutes_of_work(x):
        y = start(x)
        for _ in range(3000):
            y = y @ x
        return finish(y)

    def press_ctrl_c():
        begun.wait()
        time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGINT)

    on_ranks(ranks)
    threading.Thread(target=press_ctrl_c).start()
    with pytest.raises(KeyboardInterrupt):
        Of(minutes_of_work)(np.eye(1500, dtype=np.float32))
    assert not ended
    expect(Mlp()(X), Y)


def test_a_model_file_is_a_cell(tmp_path):
    path = tmp_path / "model.onnxtxt"
    path.write_text("""<ir_version: 8, opset_import: ["" : 18]>
        g (float[n,10] x, float[10,12] w) => (y, z) { y = MatMul(x, w)  z = Relu(x) }""")
    (tmp_path / "pins.json").write_text('{"ops": [{"match": "y", "in_strategy": [[1,1],[1,4]]}]}')
    on_ranks(4)
    model = pt.load_onnx(path, strategy=tmp_path / "pins.json")
    for y, z in (
        model(X, UP),
        model(w=UP, x=X),
        Of(lambda x: model(model(x, UP)[1] * 0 + x, w=UP))(X),
    ):
        expect(y, X @ UP)
        expect(z, np.maximum(X, 0))
        assert y.layout.pieces == (1, 4)
    expect(model(X[:1], UP)[0], X[:1] @ UP)
    with pytest.raises(TypeError, match=r"takes the inputs \['x', 'w'\]"):
        model(X, x=X)
    with pytest.raises(ValueError, match=r"\[10,12\]"):
        model(X, DOWN)
    path.write_text(path.read_text() + " ")
    with pytest.raises(ValueError, match="changed"):
        model(X[:2], UP)
    with pytest.raises(ValueError, match="README"):
        pt.load_onnx(ROOT / "README.md")
