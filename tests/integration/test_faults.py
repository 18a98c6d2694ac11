"""A job in which something goes wrong ends soon, says why once, and leaves nothing behind."""

import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from job import BLOCK, ONCE_STARTED, PARTITA, PRELUDE, is_running, wait_for

TIMEOUT = 2
TRAINING = """
    from partita import nn
    on_ranks(ranks, "data_parallel")
    net = Mlp()
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 0.0))
    while True:
        step(X)
"""
# Host 0's ranks wait longer, so that the one to report is far from mpirun.
PATIENT_FIRST_HOST = """
    import os
    os.environ["PARTITA_TIMEOUT"] = "600" if rank < 2 else os.environ["PARTITA_TIMEOUT"]
"""


def shared_memory_of(pids):
    maps = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in pids)
    return set(re.findall(r"/dev/shm/\S+", maps))


def suffer(job, program, fault, hosts=None, first="", options=()):
    """Calls `fault` with the command and the 8 ranks' pids once they work. Returns its errors."""
    words = ["run", *BLOCK, "--repeat", "1000000", "--output", "out"]
    if options:
        words = ["run", BLOCK[0], "--random-inputs", *words[-4:], *options]
    if program == "python":
        (job.folder / "script.py").write_text(PRELUDE + textwrap.dedent(first + TRAINING))
        words = ["launch", "--", sys.executable, "script.py"]
    words[1:1] = ["-n", "8", "--timeout", str(TIMEOUT if program == "command" else 2 * TIMEOUT)]
    words[1:1] = ["--log-dir", "logs", *(hosts.options if hosts else [])]
    logs = [job.folder / f"logs/rank-{rank}.log" for rank in range(8)]
    sign = "run 20 took" if options else "#20 exit"
    start = [*(hosts.under if hosts else []), PARTITA, *words]
    with subprocess.Popen(start, cwd=job.folder, stderr=subprocess.PIPE, text=True) as command:
        try:
            wait_for(lambda: all(log.exists() and sign in log.read_text() for log in logs))
            pids = [int(re.search(r"pid (\d+)", log.read_text())[1]) for log in logs]
            shared = shared_memory_of(pids)
            fault(command, pids)
            limit = float(words[words.index("--timeout") + 1]) + 5
            deadline = time.monotonic() + limit
            errors = command.communicate(timeout=limit)[1]
        finally:
            command.kill()
    wait_for(
        lambda: not any(map(is_running, hosts.processes() if hosts else pids)),
        deadline - time.monotonic(),
    )
    assert command.returncode == 1 or (program == "python" and command.returncode != 0)
    assert shared and not [path for path in shared if Path(path).exists()]
    assert not (job.folder / "out").exists()
    assert errors.count("partita: error: ") == 1 and errors.count("timed out") <= 1, errors
    assert "mpirun" not in errors and "MPI_ABORT" not in errors
    return errors


@pytest.mark.parametrize("program", ["command", "python"])
@pytest.mark.alone
def test_a_stopped_rank_is_named_and_the_logs_show_who_waited_for_whom(job, program):
    errors = suffer(job, program, lambda _, pids: os.kill(pids[3], signal.SIGSTOP))
    assert re.search(r"rank 3 on host \S+ is stopped, busy or cut off: rank \d timed out", errors)
    summary = job.call("logs", "logs").stdout.partition("Where the logs end:")[2]
    assert re.findall(r"rank (\d) held up the others, after: \w", summary) == ["3"]
    assert re.search(r"ranks? .* waited for rank 3, after: ", summary)


@pytest.mark.parametrize("program", ["command", "python"])
@pytest.mark.alone
def test_a_killed_rank_is_named_with_its_last_step(job, program):
    errors = suffer(job, program, lambda _, pids: os.kill(pids[3], signal.SIGKILL))
    assert re.search(
        r"rank 3 on host \S+ died of signal 9 .*memory.*; its log ends with: \w", errors
    )


@pytest.mark.parametrize("program", ["command", "python"])
@pytest.mark.alone
def test_ctrl_c(job, program):
    assert "interrupted" in suffer(
        job, program, lambda command, _: command.send_signal(signal.SIGINT)
    )


@pytest.mark.parametrize(("program", "count"), [("command", 2), ("command", 4), ("python", 2)])
@pytest.mark.alone
def test_a_cut_link_names_the_host(job, cluster, program, count):
    hosts = cluster(count, 8 // count)
    errors = suffer(job, program, lambda *_: hosts.cut(1), hosts)
    assert re.search(rf"on host {hosts.names[1]} (is|are) stopped, busy or cut off", errors)


@pytest.mark.alone
def test_a_cut_link_that_is_reported_from_another_host(job, cluster):
    hosts = cluster(4, 2)
    errors = suffer(job, "python", lambda *_: hosts.cut(3), hosts, PATIENT_FIRST_HOST)
    assert re.search(rf"on host {hosts.names[3]} (is|are) stopped, busy or cut off", errors)
    assert "ORTE" not in errors


@pytest.mark.alone
def test_a_rank_killed_on_another_host(job, cluster):
    hosts = cluster(2, 4)
    errors = suffer(job, "command", lambda _, pids: os.kill(pids[6], signal.SIGKILL), hosts)
    assert f"rank 6 on host {hosts.names[1]} died of signal 9" in errors


@pytest.mark.parametrize(("rank", "fault"), [(0, "stop"), (3, "kill"), (4, "cut"), (7, "stop")])
@pytest.mark.alone
def test_a_fault_in_any_stage_is_named(job, cluster, rank, fault):
    hosts = cluster(4, 2)

    def strike(_, pids):
        if fault == "cut":
            hosts.cut(rank // 2)
        else:
            os.kill(pids[rank], signal.SIGKILL if fault == "kill" else signal.SIGSTOP)

    errors = suffer(job, "command", strike, hosts, options=["--pipeline-stages", "4"])
    # A cut link takes both ranks of its host with it.
    named = f"({rank}|{rank + 1}|{rank}, {rank + 1})" if fault == "cut" else rank
    assert re.search(rf"ranks? {named} on host {hosts.names[rank // 2]} ", errors)


def test_a_rank_that_runs_out_of_memory_is_named(job):
    limit = 'test $OMPI_COMM_WORLD_RANK = 1 && ulimit -v 1000000; exec "$@"'
    words = job.arguments("(float[2,200000000] x) => (float[] y) { y = Relu(x) }")
    run = [PARTITA, "run", *words, "--random-inputs", "--memory-limit", "64GiB"]
    done = job.call("launch", "-n", 2, "--", "sh", "-c", limit, "sh", *run, status=1)
    assert re.fullmatch(
        r"partita: error: out of memory: .* MiB.* \(rank 1 on host .*\n", done.stderr
    )


def test_a_rank_killed_while_it_writes_leaves_no_file(job):
    job.python(
        """
        import os, signal
        def block(slices):
            if slices[0].start > 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return np.zeros(slices[0].stop)
        pt.save("out/large.npy", pt.Tensor.from_function([2**21], np.float64, block))
        """,
        1,
        status=137,
    )
    assert list((job.folder / "out").iterdir()) == []


def test_a_program_that_shows_an_error_and_goes_on_is_left_alone(job):
    script = '"$0" plan missing.onnx; sleep 4; echo done'
    assert job.call("launch", "-n", 1, "--", "sh", "-c", script, PARTITA).stdout == "done\n"


@pytest.mark.alone
def test_an_error_that_a_program_survived_hides_no_later_one(job):
    script = ONCE_STARTED + '"$0" plan first.onnx; "$0" plan second.onnx; kill -KILL $$'
    errors = job.call("launch", "-n", 1, "--", "sh", "-c", script, PARTITA, status=137).stderr
    assert re.search(r"first.onnx.*\n.*second.onnx.*\n.*rank 0 .* died of signal 9", errors)


@pytest.mark.alone
def test_the_log_of_an_earlier_job_is_not_quoted(job):
    job.call("run", *BLOCK, "-n", 8, "--log-dir", "logs")
    script = ONCE_STARTED + "kill $$"
    done = job.call("launch", "-n", 1, "--log-dir", "logs", "--", "sh", "-c", script, status=143)
    assert "died of signal 15" in done.stderr and "its log" not in done.stderr


@pytest.mark.alone
def test_a_short_time_out_does_not_blame_a_rank_that_is_dying(job):
    done = job.python("on_ranks(3)\nassert rank != 1\nMlp()(X)", 3, ["--timeout", 2], status=1)
    assert "since rank 1 of 3 died" in done.stderr and "timed out" not in done.stderr


def test_under_nohup_a_job_outlives_its_terminal(job):
    script = "touch started; while test ! -e go; do sleep 0.1; done; sleep 0.5; echo done"
    words = ["nohup", PARTITA, "launch", "-n", "1", "--", "sh", "-c", script]
    with subprocess.Popen(words, cwd=job.folder, stdout=subprocess.PIPE, text=True) as command:
        wait_for((job.folder / "started").exists)
        command.send_signal(signal.SIGHUP)
        (job.folder / "go").touch()
        assert command.communicate(timeout=60)[0] == "done\n" and command.returncode == 0


def test_a_parent_that_ignores_its_children_still_gets_the_status(job):
    under = ["env", "--ignore-signal=CHLD"]
    job.call("launch", "-n", 1, "--", "sh", "-c", "exit 3", under=under, status=3)
