"""Pipelines over hosts, and their plans in files."""

import json

import gpt
import numpy as np
import onnx
import pytest
from benchmarks.models import feed_forward, llama, transformer
from job import parse
from language_models import greedy, make_folder

CHAIN = """(float[6,8] x, float[8,8] a, float[8,8] b) => (float[6,8] y) {
    h = MatMul(x, a)  r = Relu(h)  g = MatMul(r, b)  y = Softmax(g) }"""


def cuts(plan):
    return [(op["name"], op["stage"], op["in_strategy"]) for op in plan["ops"]]


@pytest.mark.parametrize(("count", "slots", "ranks", "stages"), [(2, 4, 7, 2), (4, 4, 16, 3)])
def test_inference(job, cluster, count, slots, ranks, stages):
    hosts, model = cluster(count, slots), transformer(job.folder / "bert.onnx", 3, 2, filled=True)
    shape = "--dim", "batch=7", "--dim", "tokens=9", "--random-inputs"
    words = "--pipeline-stages", stages, "--micro-batches", 3, "-n", ranks, *hosts.options
    done = job.call("run", model, *shape, *words, "--check", "--repeat", 2, under=hosts.under)
    assert "check passed" in done.stdout and f"in {stages} stages and 3 micro" in done.stdout


@pytest.mark.parametrize(("count", "slots", "ranks"), [(2, 8, 16), (4, 2, 7)])
def test_training_repeats_its_bits_and_resumes_under_other_stages(
    job, cluster, count, slots, ranks
):
    hosts = cluster(count, slots)
    job.python(
        f"""
        import gpt
        def new(stages, batches):
            return gpt.step_of("automatic", ranks, pipeline_stages=stages, micro_batches=batches)
        step = new({count}, 3)
        first = gpt.losses(step, end=2)
        assert first.tobytes() == gpt.losses(new({count}, 3), end=2).tobytes()
        pt.save_checkpoint(step, "run")
        step = new(3, 2)
        pt.load_checkpoint("run", step)
        np.save(f"curve{{rank}}.npy", [*first, *gpt.losses(step, 2, 4)])
        """,
        ranks,
        hosts.options,
        under=hosts.under,
    )
    curves = [np.load(path) for path in job.folder.glob("curve*.npy")]
    assert len(curves) == ranks and len({curve.tobytes() for curve in curves}) == 1
    np.testing.assert_allclose(curves[0], gpt.pytorch_losses()[:4], atol=1e-4)


@pytest.mark.parametrize("ranks", [2, 5])
def test_a_language_model_reads_its_prompt_in_micro_batches(job, ranks):
    model = make_folder(job.folder / "llama")
    words = "--prompt", "Stages take turns. " * 4, "--temperature", 0, "--max-tokens", 6, "--plan"
    staging = "--pipeline-stages", 2, "--micro-batches", 3, "-n", ranks
    done = job.call("generate", "llama", *words, *staging, "--report", "r.json")
    report = job.read_json("r.json")
    sure = greedy(model, report["prompt_tokens"], 6)
    assert report["tokens"][: len(sure)] == sure != [] and "in 2 stages" in done.stdout


def test_a_strategy_file_names_stages(job):
    ops = [
        {"match": "g", "stage": 1, "in_strategy": [[1, 1], [1, 2]]},
        {"match": "[hr]", "stage": 0},
    ]
    (job.folder / "pins.json").write_text(json.dumps({"ops": ops}))
    plan = job.plan(CHAIN, 4, options=["--strategy", "pins.json"])
    assert [stage["ops"] for stage in plan["stages"]] == [["h", "r"], ["g", "y"]]


@pytest.mark.parametrize("ranks", [4, 7])
def test_a_saved_strategy_and_an_annotated_model_give_the_plan_again(job, ranks):
    model = feed_forward(job.folder / "stack.onnx", 4, 256)
    options = ["--dim", "rows=6", "--micro-batches", 2]
    saving = ["--save-strategy", "pins.json", "--save-onnx", "pinned.onnx", "--pipeline-stages", 2]
    plan = job.plan(model, ranks, options=options + saving)
    saved = onnx.load(job.folder / "pinned.onnx", load_external_data=False)
    assert [configuration.num_devices for configuration in saved.configuration] == [ranks]
    pinned = job.plan(model, ranks, options=[*options[:2], "--strategy", "pins.json"])
    assert pinned["micro_batches"] == 2
    read_back = job.plan(job.folder / "pinned.onnx", ranks, options=options)
    assert cuts(plan) == cuts(pinned) == cuts(read_back) and read_back["warnings"] == []
    assert all(op["pinned"] for op in pinned["ops"] + read_back["ops"])


def test_an_annotated_model_is_not_given_the_name_of_a_text(job):
    words = job.arguments(CHAIN)
    assert "must end in .onnx" in job.refusal("plan", *words, "--save-onnx", "pinned.onnxtxt")


@pytest.mark.parametrize(("command", "option"), [("plan", "--json"), ("run", "--report")])
def test_no_byproduct_is_written_over_the_model(job, command, option):
    words = [*job.arguments(CHAIN), *["--random-inputs"] * (command == "run")]
    assert "would be lost" in job.refusal(command, *words, option, "./model.onnx")


def annotated(devices):
    model = parse(CHAIN)
    model.ir_version = 11
    model.configuration.add(name="four", num_devices=4)
    for node, stage in zip(model.graph.node, (1, 1, 2, 2), strict=True):
        node.device_configurations.add(configuration_id="four", pipeline_stage=stage)
    spec = (
        model.graph.node[2]
        .device_configurations[0]
        .sharding_spec.add(tensor_name="b", device=devices)
    )
    spec.sharded_dim.add(axis=-1).simple_sharding.add(num_shards=2)
    return model


def test_annotations_as_onnx_writes_them_are_pins(job):
    plan = job.plan(annotated([2, 3]), 4)
    assert cuts(plan)[2] == ("g", 1, [[1, 1], [1, 2]]) and plan["stages"][1]["ranks"] == [2, 3]
    words = job.arguments(annotated([2, 3]))
    assert "check passed" in job.call("run", *words, "-n", 4, "--random-inputs", "--check").stdout


@pytest.mark.parametrize(
    ("devices", "ranks", "warning"),
    [
        ([2, 3], 3, "for 4 devices and not 3"),
        ([2, 9], 4, "devices that there are not"),
        ([1, 3], 4, "ranks of one of the 2 stages"),
        ([3, 2], 4, "no regular grid"),
    ],
)
def test_annotations_that_cannot_be_followed_are_ignored_aloud(job, devices, ranks, warning):
    (text,) = job.plan(annotated(devices), ranks)["warnings"]
    assert warning in text


def test_annotations_with_unknown_names_are_ignored_aloud(job):
    model = annotated([2, 3])
    model.graph.node[2].device_configurations[0].sharding_spec[0].tensor_name = "bee"
    model.graph.node[0].device_configurations.add(configuration_id="five", pipeline_stage=1)
    tensor, configuration = job.plan(model, 4)["warnings"]
    assert '"bee" is ignored' in tensor and 'no device configuration "five"' in configuration


def test_a_llama_of_70_billion_parameters_is_planned_without_its_weights(job):
    model = llama(job.folder / "llama.onnx")
    (job.folder / "llama.data").unlink()
    machine = {
        "ranks_per_host": 8,
        "memory_bytes": 6 << 30,
        "between_hosts": {"bytes_per_second": 2e7},
    }
    (job.folder / "machine.json").write_text(json.dumps(machine))
    shape = ["--dim", "batch=16", "--dim", "tokens=512"]
    plan = job.plan(
        model, 64, options=[*shape, "--machine", "machine.json", "--pipeline-stages", "auto"]
    )
    assert len(plan["stages"]) == 8 and int(plan["peak_memory_bytes"]) <= 6 << 30
    assert "llama.data" in job.refusal(
        "run",
        model,
        "-n",
        1,
        "--dim",
        "batch=1",
        "--dim",
        "tokens=1",
        "--random-inputs",
        "--memory-limit",
        "1TiB",
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"version": 1, "hosts": [{"ranks": 2}]}, '"hosts" needs "version": 2'),
        ({"version": 2, "hosts": [{"ranks": 2}, {"speed": 1}]}, "hosts[1] needs ranks"),
        ({"version": 2, "hosts": [{"ranks": 2, "speed": 0}]}, "hosts[0] needs"),
    ],
)
def test_a_machine_file_with_bad_hosts(job, fields, message):
    (job.folder / "machine.json").write_text(json.dumps(fields))
    words = job.arguments(CHAIN)
    assert message in job.refusal("plan", *words, "-n", 2, "--machine", "machine.json")


@pytest.mark.alone
def test_calibration_lists_hosts_that_differ(job, cluster):
    hosts = cluster(2, 2)
    job.call("calibrate", *hosts.options, "-n", 3, "--output", "machine.json", under=hosts.under)
    machine = job.read_json("machine.json")
    assert machine["version"] == 2 and [host["ranks"] for host in machine["hosts"]] == [2, 1]
    plan = job.plan(CHAIN, 3, options=["--machine", "machine.json", "--pipeline-stages", 2])
    assert [stage["ranks"] for stage in plan["stages"]] == [[0, 1], [2]]
