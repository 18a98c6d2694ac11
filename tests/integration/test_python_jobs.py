"""Python programs whose ranks are MPI processes."""

import itertools
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from arrays import distinct
from job import ROOT


def test_each_process_is_a_rank_and_holds_only_its_shards(job):
    job.python(
        """
        pt.set_auto_parallel_context(parallel_mode="auto_parallel")
        assert pt.get_auto_parallel_context("device_num") == 6
        for mode in (pt.GRAPH_MODE, pt.PYNATIVE_MODE):
            pt.set_context(mode=mode)
            net = Mlp(((2, 1), (1, 3)))
            y = net(pt.Tensor(X))
            expect(y, Y)
            expect(y @ y.T / 100, Y @ Y.T / 100)
            np.testing.assert_array_equal(net.up.local(), np.hsplit(UP, 3)[rank % 3])
            np.testing.assert_allclose(y.local(), Y[y.local_slices()], 1e-5, 1e-5)
        pt.save("up.npy", net.up)
        expect(ops.Neg().shard(((6, 1),))(pt.load("up.npy")), -UP)
        pt.reset_auto_parallel_context()
        expect(net.up * rank, UP * rank)
        """,
        6,
    )
    np.testing.assert_array_equal(np.load(job.folder / "up.npy"), distinct((10, 12), seed=1))


def test_each_process_can_pass_its_own_rows(job):
    job.python(
        """
        on_ranks(3, "data_parallel", dataset_strategy="data_parallel")
        rows = pt.Tensor([X[:1], X[:0], X[1:]][rank] / 2) * 2
        for mode in (pt.GRAPH_MODE, pt.PYNATIVE_MODE):
            pt.set_context(mode=mode)
            expect(Of(Mlp())(rows), Y)
        """,
        3,
    )


def test_all_processes_move_a_tensor_at_the_same_call_and_get_the_same_profile(job):
    job.python(
        """
        on_ranks(3, "auto_parallel")
        table = np.random.default_rng(0).standard_normal((30_000, 48), np.float32)
        x = pt.Tensor(table).cumsum(0)
        step = pt.jit(lambda x, c: ops.one_hot((x @ c.T).argmin(1), 16, 1.0, 0.0).T @ x)
        seen = []
        for _ in range(4):
            with pt.profile(trace="run.json") as profile:
                step(x, table[:16])
            seen.append((x.layout.pieces, profile.bytes_received))
        assert [pieces for pieces, _ in seen] == [(1, 3), (1, 3), (3, 1), (3, 1)]
        assert seen[-1][1] < seen[0][1] / 100
        own = seen, str(profile)
        assert communication.broadcast(own) == own
        """,
        3,
    )
    assert len({event["pid"] for event in job.read_json("run.json")["traceEvents"]}) == 3


def test_broadcast_and_barrier(job):
    job.python(
        """
        import os, time
        assert communication.broadcast({"seed": rank + 7}) == {"seed": 7}
        large = communication.broadcast(np.arange(2**20) if rank == 2 else None, root=2)
        np.testing.assert_array_equal(large, np.arange(2**20))
        on_ranks(3)
        refused = [(lambda: 0, 1, TypeError), ([Mlp()(X)], 0, TypeError), (0, 3, ValueError)]
        for obj, root, kind in refused:
            with np.testing.assert_raises(kind):
                communication.broadcast(obj, root)
        if rank == 1:
            time.sleep(0.3)
            open("late", "w").close()
        communication.barrier()
        assert os.path.exists("late")
        """,
        3,
    )


def test_a_weight_is_never_whole_in_any_process(job):
    np.lib.format.open_memmap(job.folder / "w.npy", "w+", np.float32, (8192, 8192))[:] = 0.5
    job.python(
        """
        import resource
        from partita.common.initializer import initializer
        def peak(): return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        on_ranks(8)
        shape, x = (8192, 8192), np.ones((1, 8192), np.float32)
        expect(Mlp()(X), Y)
        before = peak()
        halves = lambda s: np.full([t.stop - t.start for t in s], 0.5, np.float32)
        for source in (pt.load("w.npy"), initializer(0.5, shape),
                       pt.Tensor.from_function(shape, pt.float32, halves)):
            weight = pt.Parameter(source)
            expect(ops.MatMul().shard(((1, 1), (1, 8)))(x, weight), x * 4096)
        pt.save("copy.npy", weight)
        assert peak() - before < weight.nbytes / 2, peak() - before
        """,
        8,
    )


@pytest.mark.parametrize("ranks", [4, pytest.param(8, marks=pytest.mark.long)])
def test_a_julia_product_is_right_for_a_cut_of_each_factor_in_both_indexings(job, julia, ranks):
    done = job.python(
        f"""
        on_ranks(ranks)
        for name, indexing in [("product!", "logical"), ("buffer_product!", "buffer")]:
            op = ops.Custom("{julia}:Kernels:" + name, lambda a, b: (a[0], b[1]), pt.float32,
                            "julia", sharding_rule="m k, k n -> m n", indexing=indexing)
            for m, k, n in [(ranks, 1, 1), (1, ranks, 1), (1, 1, ranks), (2, 2, ranks // 4)]:
                result = Of(op.shard(((m, k), (k, n))))(X, UP)
                expect(result, X @ UP)
                assert result.layout.pieces == (m, n)
                print("right")
        """,
        ranks,
    )
    assert done.stdout.count("right") == 8 * ranks


def test_without_julia_the_error_says_how_to_get_it_and_all_else_works(job):
    (job.folder / "a.jl").touch()
    done = job.python(
        """
        pt.set_context(julia_path="no such; julia")
        try:
            ops.Custom("a.jl:M:f", X.shape, X.dtype, "julia")(X)
        except ValueError as error:
            print(error)
        expect(Mlp()(X), Y)
        """,
        1,
    )
    assert 'cannot run "no such; julia"; install Julia from julialang.org' in done.stdout


FAULTS = {
    "one dies": ("assert rank != 1\nMlp()(X)", "since rank 1 of 3 died of an uncaught Assertion"),
    "all die": ("Mlp(((2, 1), (1, 1)))(X)", "every rank died of an uncaught StrategyError"),
    "graphs": ("Of(lambda x: x + rank)(X)", "the processes built different graphs: rank 0 has Add"),
    "pins": ("Mlp(((3, 1), (1, 1)) if rank else None)(X)", "the processes built different graphs"),
    "inputs": ("Mlp()(X + rank)", 'different inputs as input "x".*dataset_strategy'),
    "later inputs": ("net = Mlp()\nnet(X)\nnet(X + rank)", "different inputs.*dataset_strategy"),
    "shapes": ("net = Mlp()\nnet(X)\nnet(X[rank:])", r"different inputs.*f32\[6,10\]"),
    "plans anew": (
        "net = Mlp()\nnet(X)\nif rank: net.note = 1\nnet(X)",
        "only some processes plan Mlp anew",
    ),
    "parameters": ("net = Mlp()\nnet.up.set_data(UP + rank)\nnet(X)", 'Parameter "up" differs'),
    "blocks": (
        "w = pt.Tensor.from_function(3, pt.int64, lambda s: np.full(3, rank))\n"
        "ops.Neg().shard(((1,),))(w)",
        "must depend on the slices alone",
    ),
    "one prints": ("y = Mlp()(X)\nif rank == 0: print(y)", "out of step: rank 0 reads a tensor"),
    "roots": ("communication.broadcast(0, rank)", "out of step: rank 0 .*broadcast from rank 0"),
    "one exits": (
        "if rank == 2: sys.exit()\nMlp()(X)",
        "rank 2 has come to the end of its program",
    ),
    "one stalls": (
        "import time\ny = Mlp()(X)\ntime.sleep(200 * (rank == 1))\ny.asnumpy()",
        "to join it as it reads a tensor",
    ),
    "a kernel": (
        "ops.Custom(lambda x: x + 1 // (rank - 1), X.shape, X.dtype, 'pyfunc')(X)",
        "ZeroDivisionError.*rank 1",
    ),
    "device_num": ("on_ranks(4)", "device_num is 4, but the job has 3 processes"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_ends_every_process_with_a_message(job, fault):
    script, message = FAULTS[fault]
    timeout = {"PARTITA_TIMEOUT": "5"} if fault == "one stalls" else {}
    errors = job.python(f"on_ranks(3)\n{script}", 3, status=1, env=timeout).stderr
    assert re.search(message, errors), errors
    if not fault.startswith("one"):
        assert errors.count("partita: error:") == 1, errors


def test_a_process_that_dies_before_or_beside_partitas_job_ends_it(job):
    for script in [
        "assert rank != 1\non_ranks(2)",
        "from mpi4py import MPI\nassert rank != 1\nMPI.COMM_WORLD.barrier()",
    ]:
        assert "rank 1 of 2 died" in job.python(script, 2, status=1).stderr


@pytest.mark.parametrize("first", ["mpi4py.MPI", "partita"])
def test_mpi_is_shared_with_mpi4py_whichever_starts_it(job, first):
    job.python(
        f"""
        import {first}
        on_ranks(2)
        from mpi4py import MPI
        request = MPI.COMM_WORLD.isend(rank, 1 - rank)
        expect(Mlp(((1, 2), (2, 1)))(X), Y)
        assert MPI.COMM_WORLD.recv() == 1 - rank and MPI.COMM_WORLD.allreduce(1) == 2
        request.wait()
        """,
        2,
    )


@pytest.mark.parametrize("order", ["torch, partita", "partita, torch"])
def test_torch_can_be_imported_in_any_order(order):
    script = f"""import {order}
x = torch.rand(200, 200)
partita.set_auto_parallel_context(parallel_mode="data_parallel", device_num=3)
ours = (partita.Tensor(x.numpy()) @ x.numpy()).asnumpy()
torch.testing.assert_close(torch.from_numpy(ours), x @ x)"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("order", list(itertools.permutations(["partita", "onnx", "onnxruntime"])))
def test_onnx_and_onnx_runtime_can_be_imported_in_any_order(tmp_path, order):
    script = f"""import {", ".join(order)}, numpy
onnx.save(onnx.parser.parse_model('''<ir_version: 8, opset_import: ["" : 18]>
    g (float[2] x) => (float[2] y) {{ y = Relu(x) }}'''), "m.onnx")
x = numpy.float32([-1, 2])
theirs = onnxruntime.InferenceSession("m.onnx").run(None, {{"x": x}})[0]
assert partita.load_onnx("m.onnx")(x).tolist() == theirs.tolist() == [0, 2]"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


EXAMPLES = {
    "first_network": (8, 1e-4),
    "onnx_model": (4, 1e-4),
    "julia_operator": (4, 1e-12),
    "conjugate_gradients": (3, 1e-9),
    "poisson": (6, 3e-5),
    "mesh_network": (2, 0.05),
    "spin_chain": (2, 1e-3),
}


def check_example(example, output):
    (difference,) = re.findall("(?:largest|relative) difference.*: (.*)", output)
    assert float(difference) < EXAMPLES[example][1]


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_works_on_threads(request, capsys, monkeypatch, tmp_path, example):
    monkeypatch.chdir(tmp_path)
    if "julia" in example:
        request.getfixturevalue("julia")
    runpy.run_path(ROOT / f"examples/{example}.py", run_name="__main__")
    check_example(example, capsys.readouterr().out)


@pytest.mark.parametrize(
    "example",
    [pytest.param(name, marks=[pytest.mark.long] * ("julia" in name)) for name in EXAMPLES],
)
def test_an_example_works_on_processes(job, request, example):
    if "julia" in example:
        request.getfixturevalue("julia")
    command = [sys.executable, ROOT / f"examples/{example}.py"]
    check_example(example, job.call("launch", "-n", EXAMPLES[example][0], "--", *command).stdout)
