"""Starting ranks, and what they leave in logs and reports."""

import re
import socket
import subprocess

import pytest
from arrays import distinct
from job import BLOCK, mpirun, parse


def test_under_the_users_mpirun(job):
    done = job.call("run", *BLOCK, "--check", under=mpirun(8), env={"PARTITA_LOG_DIR": "logs"})
    assert done.stdout.count("check passed") == 1
    assert len(list((job.folder / "logs").iterdir())) == 8


def test_16_ranks_of_2_threads(job):
    words = ["-n", 16, "--threads", 2, "--check", "--repeat", 3, "--report", "r.json"]
    assert "check passed" in job.call("run", *BLOCK, *words).stdout
    report = job.read_json("r.json")
    assert [rank["rank"] for rank in report["per_rank"]] == list(range(16))
    slowest = [max(rank["run_seconds"][i] for rank in report["per_rank"]) for i in range(3)]
    assert report["run_seconds"] == slowest


def test_with_64_megabytes_of_shared_memory(job):
    script = 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"'
    small = ["unshare", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*small, "true"], capture_output=True).returncode != 0:
        pytest.skip("this user may not make a mount namespace")
    done = job.call("run", *BLOCK, "-n", 16, "--check", under=small)
    assert "check passed" in done.stdout and done.stderr == ""


def test_a_hostfile_gives_the_number_of_ranks(job):
    (job.folder / "hosts").write_text("localhost slots=8\n")
    words = ["--hostfile", "hosts", "--mpi-arg=--mca", "--mpi-arg=plm_rsh_agent", "--mpi-arg=false"]
    assert "on 8 ranks" in job.call("run", *BLOCK, *words).stdout


def test_launch_hands_on_settings_arguments_and_the_status(job):
    script = 'echo "$OMPI_COMM_WORLD_RANK $PARTITA_THREADS $1/$2"'
    done = job.call("launch", "-n", 3, "--threads", 2, "--", "sh", "-c", script, "sh", "-n", "a b")
    assert sorted(done.stdout.splitlines()) == [f"{rank} 2 -n/a b" for rank in range(3)]
    done = job.call(
        "launch", "-n", 2, "--", "sh", "-c", "exit $((7*OMPI_COMM_WORLD_RANK))", status=7
    )
    assert re.fullmatch("partita: error: (rank 1|a rank) exited with status 7\n", done.stderr)
    assert job.call("launch", "-n", 1, "--", "cat", stdin="typed").stdout == "typed"


def test_the_same_plan_gives_the_same_bits_in_every_run(job):
    runs = [
        job.run(BLOCK[0], 6, options=["--random-inputs", "--threads", 2], env=env).outputs
        for env in ({}, {}, {"PARTITA_SHARED_MEMORY": "0"})
    ]
    assert len({b"".join(outputs[name].tobytes() for name in runs[0]) for outputs in runs}) == 1


def test_a_failed_check_names_the_first_operator_that_differs(job):
    words = ["run", *BLOCK, "-n", 8, "--check", "--rtol", 0, "--atol", 0]
    assert "--no-fusion also checks" in job.call(*words, status=1).stderr
    done = job.call(*words, "--no-fusion", status=1)
    assert re.fullmatch(
        r'partita: error: check failed: .* differs is MatMul "\w+" .*\n', done.stderr
    )


def test_logs(job):
    model = "(float[64,1,32,1] x) => (float[] y) { s = Squeeze(x)  y = Relu(s) }"
    pins = {"s": [[1, 1, 8, 1]], "y": [[2, 8]]}
    options = ["--log-dir", "logs", "--log-level", "debug"]
    job.run(model, 16, {"x": distinct((64, 1, 32, 1))}, pins, options)
    log = (job.folder / "logs/rank-5.log").read_text()
    for expected in [
        f"rank 5 of 16 on host {socket.gethostname()}",
        "device matrix [1,1,8,1] x 2 repeats, coordinates [0,0,2,0]",
        "axis 2 [1,3,5,7,9,11,13,15], repeats [4,5]",
        'output "s" f32[64,32] shard shape [64,4] offset [0,8]',
        'collective #1 enter: exchange of "s", group [1,3,5,7,9,11,13,15]',
        "received 512 bytes in ",
        "0 NaN",
    ]:
        assert expected in log
    merged = job.call("logs", "logs").stdout.splitlines()
    assert merged == sorted(merged, key=lambda line: line.split()[0])
    assert {line.split()[2] for line in merged} == {str(rank) for rank in range(16)}
    assert job.call("logs", "logs", "--rank", 5).stdout == log


def test_a_hostfile_as_windows_saves_it_with_any_comments(job):
    text = "// ours\nlocalhost slots=8 user_name=nobody /* all\nof them */\n"
    (job.folder / "hosts").write_text(text, encoding="utf-8-sig", newline="\r\n")
    words = ["--hostfile", "hosts", "--mpi-arg=--mca", "--mpi-arg=plm_rsh_agent", "--mpi-arg=false"]
    assert "on 8 ranks" in job.call("run", *BLOCK, *words).stdout


def test_logs_on_a_full_disk_give_one_warning_and_the_run_goes_on(job):
    (job.folder / "logs").mkdir()
    for rank in range(8):
        (job.folder / f"logs/rank-{rank}.log").symlink_to("/dev/full")
    done = job.call("run", *BLOCK, "-n", 8, "--check", "--log-dir", "logs")
    assert "check passed" in done.stdout
    assert re.fullmatch(r"partita: warning: .*No space left.*incomplete\n", done.stderr)


def test_control_characters_in_a_name_reach_no_log_terminal_or_file_name(job):
    model = parse("(float[4] x) => (float[4] y) { y = Relu(x) }")
    name = "a\nb\x1b[2J"
    model.graph.node[0].name = model.graph.node[0].output[0] = model.graph.output[0].name = name
    result = job.run(model, 2, {"x": distinct(4)}, options=["--log-dir", "logs"])
    log = (job.folder / "logs/rank-0.log").read_text()
    assert list(result.outputs) == ["a_b_[2J"] and "\x1b" not in log + result.stdout
    assert r"a\nb\x1b[2J" in log and all(" rank 0 " in line for line in log.splitlines())


def test_the_reference_of_a_check_is_fused_only_if_memory_demands_it(job):
    words = job.arguments("""(float[16384,1] a, float[1,16384] b) => (float[] y)
        <int64[1] axes = {1}> { p = Mul(a, b)  y = ReduceSum(p, axes) }""")
    (job.folder / "meminfo").write_text("MemTotal: 500000 kB\nMemAvailable: 500000 kB\n")
    script = 'mount --bind meminfo /proc/meminfo && exec "$@"'
    small = ["unshare", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*small, "true"], cwd=job.folder, capture_output=True).returncode != 0:
        pytest.skip("this user may not make a mount namespace")
    done = job.call("run", *words, "-n", 2, "--random-inputs", "--check", under=small)
    assert "check passed" in done.stdout
    assert "--check fuses its reference, which would otherwise take 1 GiB" in done.stderr
