"""The metrics and callbacks of `partita.train`."""
