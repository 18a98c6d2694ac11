"""The command's status and message do not depend on how soon mpirun ends."""

import os
import shutil

import pytest
from job import ONCE_STARTED


@pytest.fixture
def slow_mpirun(tmp_path_factory):
    """An environment whose mpirun lingers after the job, as on a busy machine."""
    script = tmp_path_factory.mktemp("bin") / "mpirun"
    script.write_text(
        f'#!/bin/sh\n{shutil.which("mpirun")} "$@"\nstatus=$?\nsleep 3\nexit $status\n'
    )
    script.chmod(0o755)
    return {"PATH": f"{script.parent}:{os.environ['PATH']}"}


@pytest.mark.parametrize("options", [[], ["--timeout", 0]])
def test_bad_input_has_status_2(job, slow_mpirun, options):
    assert "missing.onnx" in job.refusal("run", "missing.onnx", "-n", 2, *options, env=slow_mpirun)


@pytest.mark.parametrize(
    ("end", "status", "message"),
    [("exit 3", 3, "exited with status 3"), ("kill -KILL $$", 137, "died of signal 9")],
)
def test_a_program_keeps_its_status(job, slow_mpirun, end, status, message):
    script = ONCE_STARTED + f"test $OMPI_COMM_WORLD_RANK = 1 && {end}; sleep 100"
    done = job.call("launch", "-n", 2, "--", "sh", "-c", script, env=slow_mpirun, status=status)
    assert message in done.stderr
