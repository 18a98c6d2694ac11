"""Hosts that do not share a file system."""

import shutil
import subprocess

import numpy as np
import pytest
from benchmarks.models import feed_forward
from job import PARTITA, wait_for
from language_models import greedy, make_folder

WIDTH, BLOCKS = 512, 4
WEIGHT_BYTES = BLOCKS * 8 * WIDTH * WIDTH * 4


@pytest.fixture
def apart(job, cluster, monkeypatch):
    """Two hosts, of which the second has an empty folder of its own, with its cache in it."""

    def make(slots):
        hosts = cluster(2, slots)
        (hosts.disk,) = hosts.separate(job.folder)
        monkeypatch.setenv("PARTITA_CACHE_DIR", str(job.folder / "cache"))
        return hosts

    return make


def stack(job, hosts, *options):
    feed_forward(job.folder / "stack.onnx", BLOCKS, WIDTH, filled=True)
    np.save(job.folder / "x.npy", np.random.default_rng(0).random((4, WIDTH), np.float32))
    return ["run", "stack.onnx", "--input", "x=x.npy", "--output", "out", *hosts.options, *options]


def run(job, hosts, words, **how):
    """The bytes that the second host has received, and the errors."""
    before = hosts.received(1)
    done = job.call(*words, "--check", under=hosts.under, **how)
    assert "check passed" in done.stdout
    return hosts.received(1) - before, done.stderr


def pieces(hosts):
    return [file for file in (hosts.disk / "cache").glob("*") if file.name != "ledger"]


@pytest.mark.parametrize(
    ("options", "share"),
    [((), 0.5), (("--pipeline-stages", 2), 0.5), (("--mode", "data_parallel"), 1)],
)
def test_a_host_receives_its_share_once(job, apart, options, share):
    hosts = apart(2)
    words = stack(job, hosts, *options)
    first, errors = run(job, hosts, words)
    assert share * WEIGHT_BYTES < first < 1.1 * share * WEIGHT_BYTES and "100%|#####" in errors
    second, errors = run(job, hosts, words)
    assert second < 0.02 * WEIGHT_BYTES and errors == ""
    assert list((job.folder / "out").iterdir()) and not (hosts.disk / "out").exists()


def test_the_cache_goes_by_content_and_keeps_its_bound(job, apart):
    hosts = apart(1)
    words = stack(job, hosts, "--pipeline-stages", 2)
    run(job, hosts, words)
    with (job.folder / "stack.data").open("r+b") as data:
        data.seek(WEIGHT_BYTES - 4000)
        data.write(np.ones(1000, np.float32).tobytes())
    damaged = max(pieces(hosts), key=lambda file: file.stat().st_size)
    damaged.write_bytes(bytes(damaged.stat().st_size))
    assert run(job, hosts, words)[0] < 0.1 * WEIGHT_BYTES
    (hosts.disk / "cache/notes.txt").write_text("not a piece")
    run(job, hosts, [*words[:-2], "--mode", "data_parallel"], env={"PARTITA_CACHE_SIZE": "3MiB"})
    assert sum(file.stat().st_size for file in pieces(hosts)) <= 3 << 20
    assert (hosts.disk / "cache/notes.txt").exists()


@pytest.mark.alone
def test_a_slow_transfer_outlasts_the_time_out_and_a_cut_one_leaves_only_whole_pieces(job, apart):
    hosts = apart(2)
    words = stack(job, hosts, "--pipeline-stages", "2")
    run(job, hosts, words)
    whole = {file.name: file.read_bytes() for file in pieces(hosts)}
    for folder in hosts.disk / "cache", job.folder / "out":
        shutil.rmtree(folder)
    hosts.cap("30mbit")
    words += ["--timeout", "1"]
    enough = hosts.received(1) + 0.35 * WEIGHT_BYTES
    command = [*hosts.under, PARTITA, *words]
    with subprocess.Popen(command, cwd=job.folder, stderr=subprocess.PIPE, text=True) as running:
        wait_for(lambda: hosts.received(1) > enough or running.poll() is not None)
        assert running.poll() is None
        hosts.cut(1)
        errors = running.communicate(timeout=10)[1]
    assert running.returncode == 1 and f"on host {hosts.names[1]}" in errors
    assert 0 < len(pieces(hosts)) < len(whole)
    assert all(file.read_bytes() == whole[file.name] for file in pieces(hosts))
    assert not (job.folder / "out").exists()


def test_python_loads_trains_and_saves_on_rank_0(job, apart, tmp_path_factory):
    hosts = apart(2)
    stack(job, hosts)
    script = """
        import os
        from partita import nn
        on_ranks(ranks, "auto_parallel", pipeline_stages=2)
        assert os.path.exists("stack.onnx") == (rank < 2)
        net, x = pt.load_onnx("stack.onnx"), pt.load("x.npy")
        step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 1e-6))
        step(x)
        pt.save_checkpoint(net, "run")
        pt.save("y.npy", net(x))
        on_ranks(ranks, "auto_parallel", pipeline_stages=1)
        other = pt.load_onnx("stack.onnx")
        pt.load_checkpoint("run", other)
        np.testing.assert_allclose(other(x).asnumpy(), pt.load("y.npy").asnumpy(), 1e-4, 1e-4)
    """
    elsewhere = tmp_path_factory.mktemp("code") / "script.py"
    job.python(script, 4, hosts.options, path=elsewhere, under=hosts.under)
    assert len(list((job.folder / "run").glob("*.safetensors"))) == 4
    assert [path.name for path in hosts.disk.iterdir()] == ["cache"]


def test_a_language_model(job, apart):
    hosts, model = apart(1), make_folder(job.folder / "llama")
    words = "--prompt", "Only one host has it", "--temperature", 0, "--max-tokens", 6
    job.call("generate", "llama", *words, "--report", "r.json", *hosts.options, under=hosts.under)
    report = job.read_json("r.json")
    sure = greedy(model, report["prompt_tokens"], 6)
    assert report["tokens"][: len(sure)] == sure != [] and pieces(hosts)


def test_a_file_that_no_host_has(job, apart):
    hosts = apart(1)
    words = stack(job, hosts)
    (job.folder / "stack.data").unlink()
    assert "stack.data: No such file" in job.refusal(*words, under=hosts.under)
