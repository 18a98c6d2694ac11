"""The transport checks of tests/collectives/ over MPI and through shared memory."""

import os
from pathlib import Path

import pytest
from job import ROOT

CHECKS = ROOT / "build/bin/mpi_checks"


def check(job, ranks, through, chunk_bytes=1 << 30, count=1003, ring_bytes=0):
    words = ["--gtest_color=no", chunk_bytes, count, ring_bytes]
    printed = job.call("launch", "-n", ranks, "--", CHECKS, *words).stdout
    assert printed.count("[  PASSED  ] 1 test") == printed.count(f"through {through}") == ranks


@pytest.mark.parametrize("chunk_bytes", [8, 100, 1 << 30])
@pytest.mark.parametrize("ranks", [1, 2, 4, 7])
def test_collectives_in_chunks(job, ranks, chunk_bytes):
    check(job, ranks, "MPI", chunk_bytes)


@pytest.mark.alone
@pytest.mark.parametrize("ring_bytes", [64, 192, 1 << 16])
@pytest.mark.parametrize("ranks", [2, 7])
def test_collectives_through_rings_which_leave_no_file(job, ranks, ring_bytes):
    before = set(Path("/dev/shm").glob("partita-*"))
    check(job, ranks, "rings", count=100003, ring_bytes=ring_bytes)
    assert set(Path("/dev/shm").glob("partita-*")) <= before


def test_mpi_carries_everything_if_the_rings_do_not_fit(job):
    check(job, 3, "MPI", ring_bytes=1 << 44)


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.skipif(
    os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12 << 30, reason="needs 12 GiB"
)
@pytest.mark.parametrize(("through", "ring_bytes"), [("MPI", 0), ("rings", 1 << 18)])
def test_counts_and_offsets_past_two_to_the_31(job, through, ring_bytes):
    check(job, 2, through, count=(1 << 31) + 8, ring_bytes=ring_bytes)
