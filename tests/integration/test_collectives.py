"""The transport checks of tests/collectives/ over MPI."""

import os

import pytest
from job import ROOT

CHECKS = ROOT / "build/bin/mpi_checks"


@pytest.mark.parametrize("chunk_bytes", [8, 100, 1 << 30])
@pytest.mark.parametrize("ranks", [1, 2, 4, 7])
def test_collectives_in_chunks(job, ranks, chunk_bytes):
    done = job.call("launch", "-n", ranks, "--", CHECKS, "--gtest_color=no", chunk_bytes, 1003)
    assert done.stdout.count("[  PASSED  ] 1 test") == ranks


@pytest.mark.skipif(
    os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12 << 30, reason="needs 12 GiB"
)
def test_counts_and_offsets_past_two_to_the_31(job):
    done = job.call("launch", "-n", 2, "--", CHECKS, "--gtest_color=no", 1 << 30, (1 << 31) + 8)
    assert done.stdout.count("[  PASSED  ] 1 test") == 2
