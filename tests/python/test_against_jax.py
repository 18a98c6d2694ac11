"""Loops, branches and transformations in seeded random programs, under random cuts."""

import os

import jax
import numpy as np
import partita as pt
import pytest
from networks import on_ranks
from random_programs import COLUMNS, JAX, PARTITA, ROWS, Program

SEEDS = int(os.environ.get("PARTITA_TEST_PROGRAMS", "40"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_program_gives_what_jax_gives(seed):
    rng = np.random.default_rng(seed)
    ranks = int(rng.choice([1, 2, 3, 4, 6]))
    on_ranks(ranks, str(rng.choice(["semi_auto_parallel", "auto_parallel"])))
    program = Program(rng, ranks, depth=int(rng.choice([1, 2, 2, 3])))
    function = pt.jit(lambda a, b: program(PARTITA, a, b))
    reference = jax.jit(lambda a, b: program(JAX, a, b))
    for _ in range(2):
        a, b = rng.uniform(-1, 1, (2, ROWS, COLUMNS))
        np.testing.assert_allclose(function(a, b).asnumpy(), reference(a, b), 1e-7, 1e-8)
