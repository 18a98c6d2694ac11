"""Loops, meshes, and shapes that depend on data."""
