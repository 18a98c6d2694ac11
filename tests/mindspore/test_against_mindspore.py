"""partita.mindspore beside MindSpore itself. Each runs the same scripts in its own process."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

PROGRAMS = Path(__file__).with_name("programs")
OURS = "-m", "partita.mindspore"
LISTING = """
import mindspore as ms, inspect
for module in "ops", "nn":
    named = vars(getattr(ms, module)).items()
    print(*(f"{module}.{n}" for n, x in named if n[0] != "_" and not inspect.ismodule(x)))
"""
# MindSpore lacks these, or makes them in ways that hide their signatures.
UNLIKE = {"ops.ReduceOp", "ops.Primitive", "nn.Cell", "nn.LearningRateSchedule"}


def run(folder, *words):
    done = subprocess.run(
        [sys.executable, *map(str, words)], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def script(folder, text, *how):
    (folder / "script.py").write_text(text)
    return run(folder, *how, "script.py")


def differences(ours, theirs):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        ours, theirs = sorted(ours.items()), sorted(theirs.items())
    if (
        isinstance(ours, list | tuple)
        and isinstance(theirs, list | tuple)
        and len(ours) == len(theirs)
    ):
        for place, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from (f"[{place}]{text}" for text in differences(*pair))
    elif isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            yield f" is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
        elif not np.allclose(ours, theirs, 1e-4, 1e-5):
            yield f" is {ours.flatten()[:6]}, not {theirs.flatten()[:6]}"
    elif type(ours) is not type(theirs) or ours != theirs or "Error: " in str(ours):
        yield f" is {ours!r:.200}, not {theirs!r:.600}"


def test_every_name_has_mindspores_signature_and_results(tmp_path):
    names = script(tmp_path, LISTING, *OURS).stdout.split()
    files = *PROGRAMS.glob("calls.*"), PROGRAMS / "sunk.py"  # That has GetNext.
    used = "".join(file.read_text() for file in files)
    assert [name for name in names if not re.search(rf"\b{name}\b", used)] == []
    outcomes = []
    for how in OURS, ():
        run(tmp_path, *how, PROGRAMS / "calls.py", "results", *sorted(set(names) - UNLIKE))
        outcomes.append(pickle.loads((tmp_path / "results").read_bytes()))
    (ours, our_signatures), (theirs, their_signatures) = outcomes
    faults = [
        f"{call:.70}: {text}" for call in ours for text in differences(ours[call], theirs[call])
    ]
    for name, own in our_signatures.items():
        if isinstance(other := their_signatures[name], list) and own is not None and own != other:
            faults.append(f"{name} takes {own}, not {other}")
    assert not faults, "\n".join(faults)


def test_programs_in_both_styles_give_mindspores_losses_on_8_ranks(tmp_path):
    settings = [f"{mode}auto_parallel:{stages}" for mode in ("semi_", "") for stages in (1, 2)]
    run(tmp_path, PROGRAMS / "networks.py", "theirs.json")
    run(tmp_path, *OURS, PROGRAMS / "networks.py", "ours.json", *settings)
    ours, theirs = (
        json.loads((tmp_path / f"{who}.json").read_text()) for who in ("ours", "theirs")
    )
    assert len(theirs) == 6
    for name, (curve,) in theirs.items():
        np.testing.assert_allclose(ours[name], [curve] * len(settings), 2e-4, err_msg=name)


def test_each_reads_the_others_checkpoints(tmp_path):
    start = "import mindspore as ms, numpy as np\nnet = ms.nn.Dense(3, 2)\n"
    saving = "ms.save_checkpoint(net, 'first', crc_check=True, "
    saving += "append_dict={'epoch': 7, 'note': 'née'})\n"
    script(tmp_path, start + saving + "np.save('weight', net.weight.asnumpy())")
    checking = """
assert np.array_equal(net.weight.asnumpy(), np.load("weight.npy")) and int(loaded["epoch"]) == 7
"""
    again = "assert loaded['note'] == 'née'\n"
    again += "ms.save_checkpoint(net, 'second.ckpt', append_dict={'epoch': 7})"
    script(
        tmp_path, start + "loaded = ms.load_checkpoint('first.ckpt', net)" + checking + again, *OURS
    )
    script(tmp_path, start + "loaded = ms.load_checkpoint('second.ckpt', net)" + checking)
    (tmp_path / "cut.ckpt").write_bytes((tmp_path / "second.ckpt").read_bytes()[:-3])
    with pytest.raises(AssertionError, match="not a whole checkpoint"):
        script(tmp_path, start + "ms.load_checkpoint('cut.ckpt')", *OURS)


def test_a_setting_warns_once_or_is_refused_and_segments_follow_each_other(tmp_path):
    text = """
import mindspore as ms, numpy as np, pytest
from mindspore.common.api import _cell_graph_executor
for _ in range(2):
    ms.set_auto_parallel_context(enable_alltoall=True)
with pytest.raises(ValueError, match="loss_repeated_mean"):
    ms.set_auto_parallel_context(loss_repeated_mean=False)
with pytest.raises(NotImplementedError, match="only data_format='NCHW'"):
    ms.ops.MaxPool(data_format="NHWC")
with pytest.raises(NotImplementedError, match="only offsets=.0, 4."):
    ms.ops.Gather().add_prim_attr("manual_split", ((4, 0), (4, 100)))
ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=4)
ms.set_auto_parallel_context(pipeline_stages=2, pipeline_segments=2)
net = ms.nn.SequentialCell([ms.nn.Dense(4, 4, has_bias=False) for _ in range(4)])
for i, layer in enumerate(net):
    layer.pipeline_segment, layer.pipeline_stage = divmod(i, 2)
result = _cell_graph_executor.compile(net, ms.Tensor(shape=[None, 4], dtype=ms.float32))
products = [op for op in result.plan.to_dict()["ops"] if op["type"] == "MatMul"]
assert [op["stage"] for op in products] == [0, 0, 1, 1]
"""
    assert script(tmp_path, text, *OURS).stderr.count("enable_alltoall has no effect") == 1


def test_explicit_collectives_in_a_job(job):
    text = """
        from partita.mindspore import Tensor, ops
        rows = [np.arange(6.0).reshape(3, 2) * (r + 1) for r in range(3)]
        x = Tensor(rows[rank])
        expect(ops.AllReduce()(x), sum(rows))
        expect(ops.AllGather()(x), np.concatenate(rows))
        expect(ops.ReduceScatter("max")(x), rows[2][rank : rank + 1])
        expect(ops.AlltoAll(3, 0, 1)(x), np.concatenate([r[rank : rank + 1] for r in rows], 1))
    """
    job.python(text, 3)


def test_a_graph_fetches_its_batches_on_threads_and_in_a_job(job, tmp_path):
    run(tmp_path, *OURS, PROGRAMS / "sunk.py")
    job.call("launch", "-n", 3, "--", sys.executable, *OURS, PROGRAMS / "sunk.py")


def test_the_strategy_of_an_operator_that_makes_a_tensor_cuts_that(tmp_path):
    text = """
import mindspore as ms
from mindspore import Tensor, ops
ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=6)
one, zero = Tensor(1.0), Tensor(0.0)
made = [
    ops.OneHot().shard(((2, 3), (), ()))(Tensor([0, 4, 2, 1]), 9, one, zero),
    ops.FillV2().shard(((2, 3), ()))((4, 9), one),
    ops.UniformReal().shard(((2, 3),))((4, 9)),
    ops.Gamma().shard(((2, 3), (), ()))((4, 9), one, one),
]
assert [x.layout.pieces for x in made] == [(2, 3)] * 4
print(ms.jit(lambda: ops.Range().shard(((6,),))(zero, Tensor(6.0), one))().layout.pieces)
"""
    assert script(tmp_path, text, *OURS).stdout == "(6,)\n"


def test_in_data_parallel_a_process_gets_its_own_rows_and_may_save_alone(job):
    job.call("launch", "-n", 3, "--", sys.executable, *OURS, PROGRAMS / "data_parallel.py")


@pytest.mark.parametrize(("saves", "loads"), [(OURS, ()), ((), OURS)])
def test_each_resumes_the_others_training(tmp_path, saves, loads):
    run(tmp_path, *saves, PROGRAMS / "resumed.py", "save", "run")
    run(tmp_path, *loads, PROGRAMS / "resumed.py", "load", "run")
    went_on, resumed = (
        json.loads((tmp_path / f"run/{x}.json").read_text()) for x in ("save", "load")
    )
    for name, losses in went_on.items():
        np.testing.assert_allclose(resumed[name], losses, 1e-4, err_msg=name)


def test_a_maximum_that_versions_read_differently_warns(tmp_path):
    text = "import mindspore as ms\nx = ms.Tensor([[1.0, 2.0]])\nms.ops.max(x, 1), x.max(axis=1)\n"
    assert script(tmp_path, text, *OURS).stderr == ""
    done = script(tmp_path, text + "print(x.max(1))", *OURS)
    assert done.stdout == "[2.]\n" and "only the values" in done.stderr
