import subprocess

import pytest
from job import ROOT, Job


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture(scope="session")
def minilm():
    return subprocess.check_output([ROOT / "scripts/fetch-minilm"], text=True).strip()
