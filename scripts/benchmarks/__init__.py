"""Partita's benchmarks. Run them with scripts/bench."""
