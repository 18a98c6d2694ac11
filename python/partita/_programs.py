"""Pickles of custom operators name this module."""

from partita._tracing.programs import Programs as Programs
