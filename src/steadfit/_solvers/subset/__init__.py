"""Exact best-subset selection over a triangular factor of [X y]."""
