"""Turns the user's Python into graphs, which are planned once and then called."""
