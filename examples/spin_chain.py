"""Variational Monte Carlo for the ground state of an Ising chain in a transverse field.

The wave function is a restricted Boltzmann machine. Metropolis chains sample it in a loop, and
stochastic reconfiguration improves it, for which each sample needs a gradient of its own.
"""

import numpy as np
import partita as pt
from matplotlib.figure import Figure
from partita import communication, ops

SPINS, HIDDEN, CHAINS, FIELD = 10, 10, 1024, 1.0
FLIPS = 1 - 2 * np.eye(SPINS, dtype=np.float32)  # Row i turns spin i over.


def log_amplitude(weights: pt.Tensor, spins: pt.Tensor) -> pt.Tensor:
    return ops.log(ops.cosh(spins @ weights)).sum()


def sweep(weights: pt.Tensor, spins: pt.Tensor) -> pt.Tensor:
    """Tries to turn over each spin of one chain."""

    def attempt(now: pt.Tensor, flip: pt.Tensor) -> tuple[pt.Tensor, None]:
        ratio = ops.exp(2 * (log_amplitude(weights, now * flip) - log_amplitude(weights, now)))
        return ops.select(ops.rand(()) < ratio / (1 + ratio), now * flip, now), None

    last: pt.Tensor = pt.scan(attempt, spins, FLIPS)[0]
    return last


def local_energy(weights: pt.Tensor, spins: pt.Tensor) -> pt.Tensor:
    flipped = pt.vmap(log_amplitude, (None, 0))(weights, spins * FLIPS)
    bonds = spins * ops.concat([spins[1:], spins[:1]], 0)
    return -bonds.sum() - FIELD * ops.exp(flipped - log_amplitude(weights, spins)).sum()


@pt.jit
def measure(weights: pt.Tensor, chains: pt.Tensor) -> tuple[pt.Tensor, ...]:
    """The chains moved on, the energy, half its gradient, and the quantum geometric tensor."""
    chains = pt.fori_loop(0, 3, lambda _, now: pt.vmap(sweep, (None, 0))(weights, now), chains)
    energies = pt.vmap(local_energy, (None, 0))(weights, chains)
    slopes = pt.vmap(pt.grad(log_amplitude), (None, 0))(weights, chains).reshape(CHAINS, -1)
    slopes = slopes - slopes.mean(0)
    return chains, energies.mean(), energies @ slopes / CHAINS, slopes.T @ slopes / CHAINS


processes = communication.get_group_size()
pt.set_auto_parallel_context(
    parallel_mode="auto_parallel", device_num=processes if processes > 1 else 4
)
rng = np.random.default_rng(0)
weights = rng.normal(0, 0.05, (SPINS, HIDDEN)).astype(np.float32)
chains, energies = pt.Tensor(rng.choice(np.array([-1, 1], np.float32), (CHAINS, SPINS))), []
for _ in range(200):
    chains, energy, force, metric = measure(weights, chains)
    change = np.linalg.solve(metric.asnumpy() + 0.01 * np.eye(weights.size), force.asnumpy())
    weights -= 0.03 * change.reshape(weights.shape)
    energies.append(float(energy) / SPINS)

# The chain can be solved exactly, as free fermions.
momenta = (2 * np.arange(SPINS) + 1) * np.pi / SPINS
exact = -np.sqrt(1 + FIELD**2 - 2 * FIELD * np.cos(momenta)).mean()

if communication.get_rank() == 0:
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.plot(energies, label="Monte Carlo")
    axes.axhline(exact, color="black", linestyle="--", label="exact")
    axes.set(xlabel="step", ylabel="energy of one spin")
    axes.legend()
    figure.savefig("spin_chain.png")
    found = np.mean(energies[-20:])
    print(f"energy {found:.5f}, and exactly {exact:.5f}; the plot is spin_chain.png")
    print(f"relative difference: {abs(found / exact - 1):.1e}")
