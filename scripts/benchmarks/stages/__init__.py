"""Pipelines over hosts whose links carry 1 Gbit/s."""
