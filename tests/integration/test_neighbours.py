"""Partita inside someone else's process, and beside other jobs and launchers."""

import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from job import BLOCK, PARTITA, PRELUDE, is_running, wait_for

CPUS = len(os.sched_getaffinity(0))
SHOW_CPUS = (
    "on_ranks(ranks)\nimport os\nMlp()(X)\nos.write(1, b'%d\\n' % len(os.sched_getaffinity(0)))"
)
needs_two_cpus = pytest.mark.skipif(CPUS < 2, reason="there is no choice of CPUs")


def python(job, script):
    """The words that run a script without a launcher."""
    (job.folder / "alone.py").write_text(PRELUDE + textwrap.dedent(script))
    return [sys.executable, job.folder / "alone.py"]


def test_julia_leaves_the_streams_and_getopt_as_they_were_and_flushes_its_files(job, julia):
    (job.folder / "k.jl").write_text(
        f"""module K
        const notes = open("{job.folder}/notes.txt", "w")
        note!(x, y) = (write(notes, "called"); y .= x)
        end"""
    )
    words = python(
        job,
        f"""
        import ctypes
        option_index = ctypes.c_int.in_dll(ctypes.CDLL(None), "optind")
        option_index.value = 9  # As getopt leaves it after 8 options.
        expect(ops.Custom("{job.folder}/k.jl:K:note!", X.shape, X.dtype, "julia")(X), X)
        assert option_index.value == 9
        print("x" * 2**20)
        """,
    )
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        first = process.stdout.read(1)
        time.sleep(0.5)  # The pipe fills up meanwhile.
        assert len(first + process.stdout.read()) == 2**20 + 1
    assert process.returncode == 0 and (job.folder / "notes.txt").read_text() == "called"


def test_a_product_keeps_the_hosts_number_of_openmp_threads(job):
    script = """
        import ctypes
        openmp = ctypes.CDLL("libgomp.so.1")
        openmp.omp_set_num_threads(3)
        for dtype in np.float64, np.float32, np.int32:
            pt.Tensor(np.ones((9, 300), dtype)) @ np.ones((300, 300), dtype)
            assert openmp.omp_get_max_threads() == 3
        """
    subprocess.run(python(job, script), check=True)


def test_the_launcher_of_another_mpi_is_refused_with_the_one_to_use(job):
    mpich = {"PMI_SIZE": "8", "PMI_RANK": "3"}
    assert "partita launch -n 8" in job.refusal("run", *BLOCK, env=mpich)
    done = subprocess.run(python(job, ""), env=os.environ | mpich, capture_output=True, text=True)
    assert done.returncode == 1 and "partita launch -n 8" in done.stderr


def test_a_process_that_a_rank_starts_runs_by_itself(job):
    child = python(job, "on_ranks(3)\nexpect(Mlp()(X), Y)\nprint(f'child {rank} of {ranks}')")
    command = [PARTITA, "run", *BLOCK, "-n", 8, "--check"]
    done = job.python(
        f"""
        import subprocess
        on_ranks(2)
        subprocess.run({list(map(str, child))}, check=True)
        if rank == 1:
            subprocess.run({list(map(str, command))}, check=True)
        expect(Mlp()(X), Y)
        """,
        2,
    )
    assert done.stdout.count("child 0 of 1") == 2 and "check passed" in done.stdout


@needs_two_cpus
@pytest.mark.parametrize("words", [["--report-bindings"], ["--mca", "shmem", "mmap"]])
def test_an_option_that_only_sounds_like_a_binding_is_none(job, words):
    options = ["--threads", 2, *(f"--mpi-arg={word}" for word in words)]
    assert int(job.python(SHOW_CPUS, 1, options).stdout) >= 2


@needs_two_cpus
def test_the_users_binding_wins(job):
    # The first name is Open MPI 4's, and the second that of 5.
    names = ["OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy"]
    version = subprocess.check_output(["mpirun", "--version"], text=True)
    name = names["Open MPI) 4" not in version]
    assert job.python(SHOW_CPUS, 2, env={name: "none"}).stdout.split() == [str(CPUS)] * 2
    assert job.python(SHOW_CPUS, 1, env={name: "hwthread"}).stdout == "1\n"


@pytest.mark.parametrize("level", ["single", "funneled"])
def test_a_low_thread_level_is_an_error_only_on_another_thread(job, level):
    done = job.python(
        f"""
        import concurrent.futures, mpi4py
        mpi4py.rc.thread_level = "{level}"
        from mpi4py import MPI
        on_ranks(2)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            print(pool.submit(Mlp(), X).exception())
        expect(Mlp()(X), Y)
        """,
        2,
        ["--threads", 2],
    )
    assert done.stdout.count(f"thread level MPI_THREAD_{level.upper()}") == 2


@pytest.mark.alone
def test_a_killed_mpirun_leaves_no_rank_and_no_shared_memory(job):
    before = set(Path("/dev/shm").iterdir())
    logs = [job.folder / f"logs/rank-{rank}.log" for rank in range(8)]
    words = [PARTITA, "run", *BLOCK, "-n", "8", "--repeat", "1000000", "--log-dir", "logs"]
    with subprocess.Popen(words, cwd=job.folder, stderr=subprocess.PIPE, text=True) as command:
        try:
            wait_for(lambda: all(log.exists() and "#20 exit" in log.read_text() for log in logs))
            pids = [int(re.search(r"pid (\d+)", log.read_text())[1]) for log in logs]
            mpirun = re.search(r"PPid:\s+(\d+)", Path(f"/proc/{pids[0]}/status").read_text())[1]
            os.kill(int(mpirun), signal.SIGKILL)
            errors = command.communicate(timeout=20)[1]
        finally:
            command.kill()
    wait_for(lambda: not any(map(is_running, pids)), 20)
    assert command.returncode != 0 and errors.count("partita: error: ") == 1, errors
    assert set(Path("/dev/shm").iterdir()) <= before
