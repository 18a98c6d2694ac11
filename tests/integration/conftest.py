import contextlib
import subprocess

import pytest
from benchmarks.hosts import hosts, why_not
from job import ROOT


@pytest.fixture(scope="session")
def minilm():
    return subprocess.check_output([ROOT / "scripts/fetch-minilm"], text=True).strip()


@pytest.fixture
def cluster(tmp_path_factory):
    """Makes so many hosts with so many slots each."""
    if reason := why_not():
        pytest.skip(reason)
    with contextlib.ExitStack() as stack:
        yield lambda *sizes: stack.enter_context(hosts(*sizes, tmp_path_factory.mktemp("hosts")))
