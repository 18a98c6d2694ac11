"""partita.array beside NumPy, JAX, Dask and Heat."""
