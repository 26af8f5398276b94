"""Races against the peers. Run them with ``pytest benchmarks``."""
