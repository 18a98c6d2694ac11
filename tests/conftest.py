import fcntl
import os
import shutil
import signal
from pathlib import Path

import partita as pt
import pytest
from job import ROOT, Job

KERNELS = Path(__file__).parent / "support/kernels"
os.environ["PATH"] += f":{ROOT / 'build/julia/bin'}"
# A shell's background job inherits an ignored Ctrl-C, which some tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Tests run side by side, but for those marked `alone`. Any two files do as locks."""
    with Path(__file__).open() as queue, (KERNELS / "kernels.jl").open() as machine:
        fcntl.flock(queue, fcntl.LOCK_EX)
        fcntl.flock(machine, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        fcntl.flock(queue, fcntl.LOCK_UN)
        return (yield)


@pytest.fixture(scope="session")
def julia():
    """The file of the tests' Julia kernels."""
    if shutil.which("julia") is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("julia is not on PATH; scripts/setup --dev installs it")
    return KERNELS / "kernels.jl"


@pytest.fixture(scope="session")
def library():
    """The tests' C kernels, which the build has compiled."""
    return ROOT / "build/tests/libtest_kernels.so"


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture(autouse=True)
def fresh_context():
    yield
    pt.reset_auto_parallel_context()
    pt.set_context(mode=pt.GRAPH_MODE, graph_kernel_flags="", enable_graph_kernel=True)
    pt.set_context(fresh_draws=None, device_target="CPU")
