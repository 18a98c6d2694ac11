"""Models as they are published: with narrow weights, and for any length."""
