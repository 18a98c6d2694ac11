"""Jobs that span hosts."""

import gpt
import numpy as np
import pytest
from benchmarks.models import feed_forward
from job import BLOCK
from language_models import greedy, make_folder


@pytest.mark.parametrize(("count", "slots"), [(2, 4), (4, 2), (2, 8), (4, 4)])
def test_inference(job, cluster, count, slots):
    hosts = cluster(count, slots)
    done = job.call(
        "run", *BLOCK, *hosts.options, "--check", "--report", "r.json", under=hosts.under
    )
    assert "check passed" in done.stdout
    placed = [rank["host"] for rank in job.read_json("r.json")["per_rank"]]
    assert placed == [name for name in hosts.names for _ in range(slots)]


@pytest.mark.parametrize(("count", "slots"), [(2, 4), (4, 4)])
def test_training_and_its_checkpoint(job, cluster, count, slots):
    hosts = cluster(count, slots)
    job.python(
        """
        import gpt
        step = gpt.step_of("automatic", ranks)
        first = gpt.losses(step, end=3)
        pt.save_checkpoint(step, "run")
        step = gpt.step_of("data", ranks, enable_parallel_optimizer=True)
        pt.load_checkpoint("run", step)
        np.save(f"curve{rank}.npy", [*first, *gpt.losses(step, 3, 6)])
        """,
        count * slots,
        hosts.options,
        under=hosts.under,
    )
    curves = [np.load(path) for path in job.folder.glob("curve*.npy")]
    assert len(curves) == count * slots and len({curve.tobytes() for curve in curves}) == 1
    np.testing.assert_allclose(curves[0], gpt.pytorch_losses()[:6], atol=1e-4)


@pytest.mark.alone
def test_a_calibrated_plan_keeps_heavy_transfers_inside_hosts(job, cluster):
    hosts = cluster(2, 4)
    hosts.cap("1gbit")
    job.call("calibrate", *hosts.options, "--output", "machine.json", under=hosts.under)
    machine = job.read_json("machine.json")
    assert machine["ranks_per_host"] == 4
    assert machine["between_hosts"]["bytes_per_second"] < 125e6
    model = [
        feed_forward(job.folder / "stack.onnx"),
        "--dim",
        "rows=128",
        "--machine",
        "machine.json",
    ]
    job.call("plan", *model, "-n", 8, "--json", "plan.json")
    plan = job.read_json("plan.json")
    crossing = [
        t for t in plan["transfers"] if any(len({r // 4 for r in g}) > 1 for g in t["groups"])
    ]
    assert crossing == []


def test_the_search_counts_on_gradients_being_merged(job, cluster):
    hosts = cluster(2, 1)
    done = job.python(
        """
        import json
        from partita import nn
        for merged_bytes in [0, 2**18]:
            machine = {"merged_bytes": merged_bytes, "between_hosts": {"latency_seconds": 2e-4}}
            with open(f"machine{merged_bytes}-{rank}.json", "w") as file:
                json.dump(machine, file)
            on_ranks(ranks, "auto_parallel", machine_file=file.name)
            net = nn.SequentialCell([nn.Dense(16, 16) for _ in range(12)])
            step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 0.1))
            plan = step.compile(np.ones((4096, 16), np.float32)).to_dict()
            merges = [s["merge"] for s in plan["steps"] if s["kind"] == "transfer"]
            if rank == 0:
                print(len(merges), len(set(merges)))
        """,
        2,
        hosts.options,
        under=hosts.under,
    )
    assert done.stdout.splitlines() == ["0 0", "24 1"]


def test_a_language_model(job, cluster):
    hosts, model = cluster(2, 2), make_folder(job.folder / "llama")
    words = (
        "--prompt",
        "Two 'hosts'; $one\nmodel",
        "--temperature",
        0,
        "--max-tokens",
        6,
        "--report",
        "r.json",
    )
    job.call(
        "generate", "llama", *words, "--memory-limit", "500KiB", *hosts.options, under=hosts.under
    )
    report = job.read_json("r.json")
    sure = greedy(model, report["prompt_tokens"], 6)
    assert report["tokens"][: len(sure)] == sure != []
    assert [rank["host"] for rank in report["per_rank"]] == sorted(hosts.names * 2)
