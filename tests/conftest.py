import os
import shutil
from pathlib import Path

import pytest
from job import ROOT

KERNELS = Path(__file__).with_name("kernels")
os.environ["PATH"] += f":{ROOT / 'build/julia/bin'}"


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
